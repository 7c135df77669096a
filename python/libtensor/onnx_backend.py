# SPDX-License-Identifier: MIT
"""
ONNX's standard Backend interface, through which the `onnx` package's test runner drives a runtime.

This module needs that package, and NumPy. The rest of libtensor needs neither.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from . import _core
from ._core import Tensor
from ._exchange import asarray
from ._model import Model
from ._types import DType

BFLOAT16 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)


def to_tensor(value: object) -> Tensor:
    """NumPy has bfloat16 only as an extension, which no buffer can describe."""
    array = np.asarray(value)
    if array.dtype == BFLOAT16:
        return asarray(array.astype(np.float32), dtype=DType.bfloat16)
    return asarray(array)


def to_array(x: Tensor) -> Any:
    if x.dtype == DType.bfloat16:
        return np.asarray(asarray(x, dtype=DType.float32, device="cpu")).astype(BFLOAT16)
    return np.asarray(asarray(x, device="cpu"))


class BackendRep(base.BackendRep):  # type: ignore[misc]
    """A loaded model."""

    def __init__(self, model: Model, output_names: Sequence[str]) -> None:
        self.model, self.output_names = model, output_names

    def run(self, inputs: Any, **options: object) -> tuple[Any, ...]:
        """Takes a dict, a list in the order of the inputs that have no default, or one array."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            ports = self.model.inputs
            needed = [name for name, port in ports.items() if not port.has_default]
            inputs = dict(zip(ports if len(values) == len(ports) else needed, values, strict=True))
        outputs = self.model.run({name: to_tensor(value) for name, value in inputs.items()})
        named = base.namedtupledict("Outputs", self.output_names)
        results: tuple[Any, ...] = named(*(to_array(outputs[name]) for name in self.output_names))
        return results


class Backend(base.Backend):  # type: ignore[misc]
    """A device is "CPU", "CUDA:1", or any other of libtensor's, in either case."""

    @classmethod
    def prepare(cls, model: Any, device: str = "CPU", **options: Any) -> BackendRep:
        loaded = Model(model.SerializeToString(), device=device.lower())
        return BackendRep(loaded, [output.name for output in model.graph.output])

    @classmethod
    def run_node(
        cls, node: Any, inputs: Any, device: str = "CPU", outputs_info: Any = None, **options: Any
    ) -> tuple[Any, ...]:
        names = [name for name in node.input if name]
        values = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        untyped = onnx.helper.make_empty_tensor_value_info
        ports = [untyped(name) for name in values], [untyped(name) for name in node.output if name]
        newest = 1 if node.domain else onnx.defs.onnx_opset_version()
        opset = onnx.helper.make_opsetid(node.domain, options.get("opset_version", newest))
        graph = onnx.helper.make_graph([node], "node", *ports)
        return cls.prepare(onnx.helper.make_model(graph, opset_imports=[opset]), device).run(values)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            _core.device_name(device.lower())
        except (ValueError, RuntimeError):
            return False
        return True


# The test runner takes a module with these names.
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
