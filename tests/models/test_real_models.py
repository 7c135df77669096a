# SPDX-License-Identifier: MIT
"""Published models against ONNX Runtime. `make bench-models` compares the exported ones too."""

import numpy as np
import onnx
import onnxruntime
import pytest
from model_files import PUBLISHED, inputs_of, path_of, sentences

import libtensor as lt

# These turn the last bit of their input into a whole step, or a phase of -pi into pi, and what
# follows magnifies that. ONNX Runtime's own answers differ so between its optimization levels.
DISCONTINUOUS = "DynamicQuantizeLinear", "DynamicQuantizeLSTM", "Floor", "STFT"


def distance(ours, theirs):
    assert ours.shape == theirs.shape
    theirs = theirs.astype(float)
    return np.linalg.norm(np.asarray(ours) - theirs) / (np.linalg.norm(theirs) or 1)


def outputs_by_runtime(model, inputs):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return dict(
        zip([port.name for port in model.graph.output], session.run(None, inputs), strict=True)
    )


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_model(name, tmp_path):
    """After each discontinuous node, our run goes on from ONNX Runtime's result for that node."""
    model, inputs = onnx.load(path_of(name, tmp_path)), inputs_of(name)
    (output,), untyped = (
        [port.name for port in model.graph.output],
        onnx.helper.make_empty_tensor_value_info,
    )
    cut = [node for node in model.graph.node if node.op_type in DISCONTINUOUS]
    values = [value for node in cut for value in node.output if value]
    model.graph.output.extend(map(untyped, values))
    theirs = outputs_by_runtime(model, inputs)
    del model.graph.output[1:]
    for node in cut:
        node.output[:] = [value and f"our {value}" for value in node.output]
    model.graph.input.extend(map(untyped, values))
    model.graph.output.extend(untyped(f"our {value}") for value in values)

    ours = lt.Model(model.SerializeToString()).run(
        inputs | {value: theirs[value] for value in values}
    )

    error = distance(ours[output], theirs[output])
    at_cuts = max((distance(ours[f"our {value}"], theirs[value]) for value in values), default=0)
    print(
        f"{name}: off by {error:.0e} of the norm, and by {at_cuts:.0e} at most at {len(cut)} cuts"
    )
    assert error < 2e-4
    assert at_cuts < 0.05


def test_minilm_on_many_shapes_and_in_bf16(tmp_path):
    path = path_of("minilm", tmp_path)
    session, exact, rounded = (
        onnxruntime.InferenceSession(path),
        lt.Model(path),
        lt.Model(path, precision="bf16"),
    )
    errors = []
    for shape in np.random.default_rng(0).integers((1, 1), (5, 40), (40, 2)).tolist():
        inputs = sentences(*shape)
        (expected,) = session.run(None, inputs)
        assert distance(exact.run(inputs)["last_hidden_state"], expected) < 1e-5
        errors.append(distance(rounded.run(inputs)["last_hidden_state"], expected))
    print(f"minilm in bf16: off by {max(errors):.1e} of the norm at most")
    assert max(errors) < 2e-2
    assert exact.run(dict.fromkeys(exact.inputs, np.zeros((0, 8), np.int64)))[
        "last_hidden_state"
    ].shape == (0, 8, 384)
