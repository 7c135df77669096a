# SPDX-License-Identifier: MIT
"""Loading and running ONNX models."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from . import _core
from ._core import Tensor
from ._errors import refusal
from ._exchange import asarray
from ._types import Device, DType

__all__ = ["Model", "Port"]

PRECISIONS = {None: 0, "bf16": DType.bfloat16.value, DType.bfloat16: DType.bfloat16.value}


class Port(NamedTuple):
    """
    An input or an output, as the file declares it.

    An extent that may vary is its name, such as "batch", or None. `shape` itself is None if the
    rank may vary.
    """

    dtype: DType | None
    shape: tuple[int | str | None, ...] | None
    has_default: bool


def ports_from(described: tuple[Any, ...]) -> dict[str, Port]:
    ports = {}
    for name, dtype, extents, names, has_default in described:
        pairs = zip(extents or (), names, strict=True)
        shape = tuple(extent if extent >= 0 else os.fsdecode(dim) or None for extent, dim in pairs)
        ports[os.fsdecode(name)] = Port(
            DType(dtype) if dtype else None, None if extents is None else shape, bool(has_default)
        )
    return ports


def unknown(role: str, name: str, ports: Mapping[str, object]) -> Exception:
    return refusal(ValueError, f"the model has no {role} {name!r} (it has {list(ports)})")


class Model:
    """
    An ONNX model, from a path or from the bytes of a file. Any number of threads may run it.

    The precision is the file's, unless `precision="bf16"` asks to round the weights of matrix
    products. `folder` is where a model that is given as bytes has its external data.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | bytes | bytearray | memoryview,
        /,
        *,
        device: str | None = None,
        precision: str | DType | None = None,
        folder: str | os.PathLike[str] | None = None,
    ) -> None:
        if precision not in PRECISIONS:
            raise refusal(
                ValueError, f'`precision` is {precision!r}, and can only be "bf16" or None'
            )
        data = os.fsencode(source) if isinstance(source, str | os.PathLike) else source
        if data is not source and b"\0" in bytes(data):
            raise refusal(ValueError, "the path has a null character in it")
        self._handle = _core.model_load(
            data, data is not source, device, PRECISIONS[precision], os.fsencode(folder or "")
        )
        inputs, outputs, device_name, opset, _ = _core.model_describe(self._handle)
        self.inputs, self.outputs = ports_from(inputs), ports_from(outputs)
        self.device, self.opset = Device(device_name), int(opset)
        self._positions = {name: position for position, name in enumerate(self.inputs)}
        # A file may list one output twice.
        self._output_names = [os.fsdecode(port[0]) for port in outputs]

    @property
    def graph_count(self) -> int:
        """How many sets of input shapes have a captured graph at present."""
        return int(_core.model_describe(self._handle)[-1])

    def run(
        self, inputs: Mapping[str, object], /, *, out: Mapping[str, object] | None = None
    ) -> dict[str, Tensor]:
        """
        Returns the outputs by name. Tensors and NumPy arrays are read where they lie.

        `out` has a tensor or an array for every output, and the results are written there.
        """
        given, positions = self._arguments(inputs)
        targets = [] if out is None else self._targets(out)
        results = _core.model_run(self._handle, given, positions, targets) or targets
        return dict(zip(self._output_names, results, strict=True))

    def check_batch(self, inputs: Mapping[str, object], /) -> None:
        """
        Raises unless a run would give each row of this batch what that row gets alone.

        The error names the first node that mixes rows along the first axis, or that is not known
        to keep them apart. Only the shapes and dtypes matter.
        """
        _core.model_check_batch(self._handle, *self._arguments(inputs), [])

    def _arguments(self, inputs: Mapping[str, object]) -> tuple[list[Tensor], list[int]]:
        try:
            positions = [self._positions[name] for name in inputs]
        except KeyError as error:
            raise unknown("input", error.args[0], self.inputs) from None
        return [x if isinstance(x, Tensor) else asarray(x) for x in inputs.values()], positions

    def _targets(self, out: Mapping[str, object]) -> list[Tensor]:
        for name in out.keys() - self.outputs.keys():
            raise unknown("output", name, self.outputs)
        for name in self.outputs.keys() - out.keys():
            raise refusal(ValueError, f"`out` lacks {name!r}")
        return [asarray(out[name], copy=False) for name in self._output_names]

    def __repr__(self) -> str:
        return f"<Model on {self.device}: {', '.join(self.inputs)} -> {', '.join(self.outputs)}>"
