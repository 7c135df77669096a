# SPDX-License-Identifier: MIT
"""How far a model's outputs are from ONNX Runtime's."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from cases import Array

MAX_ERROR, MAX_ERROR_AT_CUTS = 2e-4, 0.05

# These turn the last bit of their input into a whole step, or a phase of -pi into pi, and what
# follows magnifies that. ONNX Runtime's own answers differ so between its optimization levels.
DISCONTINUOUS = "DynamicQuantizeLinear", "DynamicQuantizeLSTM", "Floor", "STFT"


def distance(ours: Any, theirs: Array) -> float:
    """Returns the distance over the norm of theirs. Another shape, or a NaN, is infinitely far."""
    if ours.shape != theirs.shape:
        return math.inf
    theirs = theirs.astype(float)
    error = float(np.linalg.norm(np.asarray(ours) - theirs) / (np.linalg.norm(theirs) or 1))
    return math.inf if math.isnan(error) else error


def errors_between_cuts(path: str, inputs: dict[str, Array]) -> tuple[float, float]:
    """After each discontinuous node, our run goes on from ONNX Runtime's result for that node.

    Returns the error of the model's one output, and the largest of those nodes.
    """
    import onnx
    import onnxruntime

    import libtensor as lt

    model, untyped = onnx.load(path), onnx.helper.make_empty_tensor_value_info
    (output,) = (port.name for port in model.graph.output)
    cut = [node for node in model.graph.node if node.op_type in DISCONTINUOUS]
    values = [value for node in cut for value in node.output if value]
    model.graph.output.extend(map(untyped, values))
    onnxruntime.set_default_logger_severity(3)
    answers = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    theirs = dict(zip([output, *values], answers, strict=True))

    del model.graph.output[1:]
    for node in cut:
        node.output[:] = [value and f"our {value}" for value in node.output]
    model.graph.input.extend(map(untyped, values))
    model.graph.output.extend(untyped(f"our {value}") for value in values)
    ours = lt.Model(model.SerializeToString()).run(inputs | {name: theirs[name] for name in values})

    at_cuts = [distance(ours[f"our {value}"], theirs[value]) for value in values]
    return distance(ours[output], theirs[output]), max(at_cuts, default=0)
