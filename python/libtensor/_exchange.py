# SPDX-License-Identifier: MIT
"""Tensors from other libraries' arrays and Python's lists, and back."""

from __future__ import annotations

import enum
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, cast

from . import _core
from ._autograd import requires_grad_
from ._complex import ComplexTensor, from_parts, holds_complex, part_of
from ._core import Tensor
from ._dtypes import FLOATS, dtype_of, parts_dtype
from ._errors import refusal
from ._types import ComplexDType, DType, Ints, PinnedFor, complex_dtype, find_dtype

__all__ = ["asarray", "from_data", "from_dlpack", "wrap"]

DLPACK_VERSION = (1, 0)
CUDA_LEGACY_STREAM = 1  # DLPack's name for the null stream


class DLDeviceType(enum.IntEnum):
    CPU = 1
    CUDA = 2
    CPU_PINNED = 3
    ROCM_PINNED = 11
    CUDA_MANAGED = 13


def converted(x: Tensor, dtype: Any, device: str | None, copy: bool | None) -> Tensor:
    """Returns `x` in that dtype and on that device: `x` itself if nothing has to change."""
    if dtype is not None and not isinstance(dtype, DType):
        dtype = dtype_of(dtype)
    if isinstance(x, ComplexTensor) or isinstance(dtype, ComplexDType):
        return as_complex(x, dtype, device, copy)
    if isinstance(device, PinnedFor):
        stays = _core.is_pinned(x, device)
    else:
        stays = device is None or _core.device_name(device) == _core.device_of(x)
    if stays and (dtype is None or dtype is x.dtype) and not copy:
        return x
    if copy is False:
        raise refusal(ValueError, "another dtype or device needs a copy, and `copy` is False")
    result = _core.to(x, dtype or x.dtype, device or _core.device_of(x))
    if copy and _core.is_alias_of(result, x):
        result = _core.empty_like(x, None, device)
        _core.copy_(result, x)
    return result


def as_complex(obj: Any, dtype: object, device: str | None, copy: bool | None) -> Tensor:
    """Returns a ComplexTensor, which shares the memory of a complex array as asarray() does."""
    wanted = None if dtype is None else dtype_of(dtype)
    if isinstance(wanted, DType):
        raise refusal(TypeError, f"{wanted} cannot hold complex numbers (take `.real`)")
    if not holds_complex(obj) and copy is None:
        copy = True
    parts = [
        asarray(part_of(obj, name), dtype=wanted and wanted.parts, device=device, copy=copy)
        for name in ("real", "imag")
    ]
    is_same = isinstance(obj, ComplexTensor) and parts[0] is obj.real
    return cast(Tensor, obj if is_same else from_parts(*parts))


def from_values(obj: Any, dtype: DType | None, device: str | None) -> Tensor:
    result: Tensor = _core.from_nested(obj, dtype, device)
    if result is not NotImplemented:
        return result
    if isinstance(obj, int | float):  # an instance of a subclass, such as an IntEnum
        return from_values(int(obj) if isinstance(obj, int) else float(obj), dtype, device)
    if isinstance(obj, str) or not isinstance(obj, Sequence):
        raise refusal(TypeError, f"a tensor cannot hold {type(obj).__name__}")
    if not isinstance(obj, list | tuple):
        return from_values(list(obj), dtype, device)
    parts = [real_array(item, dtype, device, None) for item in obj]
    return converted(_core.stack(parts, 0), None, device, None)


def asarray(
    obj: object,
    /,
    dtype: DType | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """
    A tensor of a number, nested sequences, or any library's array.

    An array's memory is shared, and stays on its device, unless `copy` is True or it cannot be.
    Python's floats become float32, its ints int64, and its complex numbers complex64.
    """
    try:
        x = real_array(obj, dtype, device, copy)
    except (BufferError, TypeError):
        if not holds_complex(obj) and not isinstance(find_dtype(dtype), ComplexDType):
            raise
        x = as_complex(obj, dtype, device, copy)
    return leaf(x, requires_grad)


def as_arrays(values: Iterable[object]) -> list[Tensor]:
    """
    asarray() of values that are used together. Numbers and lists go to the first array's device.
    Their floats get its precision, or float64 beside integers, since float32 would lose digits.
    """
    plain = int, float, complex, Sequence
    given: list[Any] = [x if isinstance(x, plain) else asarray(x) for x in values]
    first = next((x for x in given if not isinstance(x, plain)), None)

    def convert(value: object) -> Tensor:
        x = asarray(value, device=None if first is None else first.device)
        if first is None or x.dtype not in (DType.float32, ComplexDType.complex64):
            return x
        parts = parts_dtype(first.dtype)
        parts = parts if parts in FLOATS else DType.float64
        dtype: Any = parts if x.dtype is DType.float32 else complex_dtype(parts)
        return x if dtype is x.dtype else asarray(value, dtype=dtype, device=first.device)

    return [convert(x) if isinstance(x, plain) else x for x in given]


def leaf(x: Tensor, requires_grad: bool) -> Tensor:
    return requires_grad_(x) if requires_grad else x


def real_array(obj: object, dtype: DType | None, device: str | None, copy: bool | None) -> Tensor:
    if isinstance(obj, Tensor | ComplexTensor):
        return converted(obj, dtype, device, copy)  # type: ignore[arg-type]
    shared = _core.from_buffer(obj, copy is not False)
    if shared is not NotImplemented:
        is_constant = copy is None and not hasattr(obj, "__len__")  # such as numpy.float32(1)
        return converted(shared, dtype, device, True if is_constant else copy)
    if hasattr(obj, "__dlpack__"):
        shared = from_dlpack(obj, copy=False if copy is False else None)
        return converted(shared, dtype, device, copy)
    if hasattr(obj, "__array__"):
        return converted(_core.from_buffer(obj.__array__(), copy is not False), dtype, device, copy)
    if copy is False:
        raise refusal(ValueError, f"{type(obj).__name__} needs a copy, and `copy` is False")
    return from_values(obj, dtype, device)


def from_data(data: object, /, shape: Ints, dtype: DType, *, device: str | None = None) -> Tensor:
    """Copies row-major elements from the bytes of any contiguous buffer, aligned or not."""
    return _core.from_data(data, shape, dtype, device)


def wrap(
    buffer: object, /, shape: Ints, dtype: DType, *, offset: int = 0, strides: Ints | None = None
) -> Tensor:
    """
    A tensor over a contiguous buffer's bytes, such as an mmap's, which it keeps alive.

    `offset` is in bytes and `strides` in elements. Every element must be aligned, and must lie
    inside the buffer.
    """
    strides = _core.shape_strides(shape) if strides is None else strides
    return _core.wrap(buffer, shape, dtype, offset, strides)


def capsule_of(producer: Any, device: str | None, copy: bool | None) -> object:
    kind, number = producer.__dlpack_device__()
    options: dict[str, object] = {}
    since_version_1: dict[str, object] = {"copy": False} if copy is False else {}
    if kind in (DLDeviceType.CUDA, DLDeviceType.CUDA_MANAGED):
        options["stream"] = _core.stream_handle(f"cuda:{number}") or CUDA_LEGACY_STREAM
    elif kind not in list(DLDeviceType) and device is not None:
        since_version_1 = {"dl_device": (DLDeviceType.CPU, 0), "copy": copy}
    try:
        return producer.__dlpack__(max_version=DLPACK_VERSION, **since_version_1, **options)
    except TypeError:  # the standard's way to find a producer from before version 1
        return producer.__dlpack__(**options)


def borrowed_from(producer: Any, device: str | None, copy: bool | None) -> Tensor:
    try:
        capsule = capsule_of(producer, device, copy)
    except (BufferError, TypeError):
        # DLPack cannot describe big-endian elements or a record's field, but a buffer can.
        shared: Tensor = NotImplemented if copy is False else _core.from_buffer(producer, True)
        if shared is NotImplemented:
            raise
        return shared
    return _core.from_capsule(capsule, copy is not False)


def from_dlpack(x: object, /, *, device: str | None = None, copy: bool | None = None) -> Tensor:
    """
    A tensor over the memory of an array that has __dlpack__, or of a DLPack capsule.

    What cannot be shared, such as misaligned data, is copied unless `copy` is False.
    """
    if isinstance(x, Tensor | ComplexTensor):
        shared = _core.detach(x)  # type: ignore[arg-type]
    elif holds_complex(x):
        shared = as_complex(x, None, None, copy)
    elif type(x).__name__ == "PyCapsule":
        shared = _core.from_capsule(x, copy is not False)
    else:
        shared = borrowed_from(x, device, copy)
    return converted(shared, None, device, copy)


def dlpack_device(x: Tensor, /) -> tuple[DLDeviceType, int]:
    """DLPack's type and number for the tensor's device."""
    family, _, number = _core.device_of(x).partition(":")
    if family == "cuda":
        return DLDeviceType.CUDA, int(number)
    if family not in ("cpu", "reference"):
        raise refusal(BufferError, f"DLPack cannot reach a tensor on {family}")
    return DLDeviceType.CPU, 0


def to_dlpack(
    x: Tensor,
    /,
    *,
    stream: object = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """
    A DLPack capsule. It waits for the tensor's values, so they are good on any `stream`.

    Unless `copy` is False, the tensor is copied if it must not be written or has negative strides.
    """
    kind, number = dlpack_device(x) if dl_device is None else dl_device
    if kind == DLDeviceType.CPU and stream not in (None, -1):
        raise refusal(ValueError, "host memory has no streams")
    moves = _core.device_of(x).startswith("vulkan") or (kind, number) != dlpack_device(x)
    if moves and (copy is False or kind not in (DLDeviceType.CPU, DLDeviceType.CUDA)):
        reason = "without a copy" if copy is False else "at all"
        raise refusal(BufferError, f"the tensor cannot reach device {dl_device} {reason}")
    if moves or copy:
        device = "cpu" if kind == DLDeviceType.CPU else f"cuda:{number}"
        x = converted(_core.detach(x), None, device, True)
    is_versioned = max_version is not None and max_version[0] >= DLPACK_VERSION[0]
    return _core.to_capsule(x, is_versioned, moves or copy, copy is not False)


def to_numpy(x: Tensor, /, dtype: Any = None, copy: bool | None = None) -> Any:
    """A NumPy array over the same memory. It is read-only if a gradient depends on the tensor."""
    import numpy

    array = numpy.asarray(memoryview(x))
    result = array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))
    if copy is False and result is not array:
        raise refusal(ValueError, "another dtype needs a copy, and `copy` is False")
    return result


def with_arrays(value: Any) -> Any:
    if isinstance(value, Tensor):
        return to_numpy(value)
    return type(value)(map(with_arrays, value)) if type(value) in (list, tuple) else value


def array_function(
    x: Tensor,
    function: Callable[..., Any],
    types: Collection[type],
    arguments: tuple[Any, ...],
    options: dict[str, Any],
) -> Any:
    """
    Gives NumPy's functions arrays in place of tensors. Without this, np.mean(x) would call
    x.mean() with options that only NumPy has.
    """
    import numpy

    # These read an attribute, which a tensor has on any device and in any dtype.
    if function not in (numpy.shape, numpy.ndim, numpy.size):
        arguments = with_arrays(arguments)
        options = {name: with_arrays(value) for name, value in options.items()}
    others = tuple(kind for kind in types if kind is not Tensor)
    return numpy.empty(0).__array_function__(function, others, arguments, options)
