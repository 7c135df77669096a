# SPDX-License-Identifier: MIT
"""
libtensor: the Python array API standard, 2024.12, over a C tensor library.

`linalg` and `fft` are its extensions. `nn`, `optim`, `autograd` and `distributed` follow PyTorch's.
"""

# ruff: noqa: F403, F405

import atexit as _atexit
import math as _math
import os as _os
import sys as _sys

from . import (
    _core,
    _idioms,
    _methods,
    autograd as autograd,
    distributed as distributed,
    fft as fft,
    linalg as linalg,
    nn as nn,
    optim as optim,
    utils as utils,
)
from ._autograd import *
from ._checkpoint import *
from ._compile import Compiled as Compiled, compile as compile
from ._complex import *
from ._complex_ops import polar as polar
from ._core import Tensor as Tensor
from ._create import *
from ._devices import *
from ._disk import *
from ._dtypes import *
from ._elementwise import *
from ._exchange import *
from ._files import *
from ._idioms import *
from ._index import *
from ._join import *
from ._linalg import *
from ._model import *
from ._pooling import *
from ._random import *
from ._reduce import *
from ._rows import *
from ._statistics import *
from ._streams import *
from ._types import (
    ComplexDType as ComplexDType,
    Device as Device,
    DType as DType,
    PinnedFor as PinnedFor,
)
from ._views import *
from ._windows import *
from .nn import (
    cross_entropy as cross_entropy,
    dropout as dropout,
    embedding as embedding,
    mse_loss as mse_loss,
    rms_norm as rms_norm,
    scaled_dot_product_attention as scaled_dot_product_attention,
)

# The extension relies on the GIL. A free-threaded Python turns it on as it imports one that does.
if not getattr(_sys, "_is_gil_enabled", lambda: True)():
    raise ImportError("libtensor needs the GIL: run Python without PYTHON_GIL=0 and -X gil=0")

__version__ = _core.version()
__array_api_version__ = _methods.API_VERSIONS[-1]

e, inf, nan, pi = _math.e, _math.inf, _math.nan, _math.pi
newaxis = None

bool = DType.bool
int8 = DType.int8
int16 = DType.int16
int32 = DType.int32
int64 = DType.int64
uint8 = DType.uint8
uint16 = DType.uint16
uint32 = DType.uint32
uint64 = DType.uint64
float16 = DType.float16
bfloat16 = DType.bfloat16
float32 = DType.float32
float64 = DType.float64
complex64 = ComplexDType.complex64
complex128 = ComplexDType.complex128

# The standard's names, where C has another.
bitwise_invert = bitwise_not
bitwise_left_shift = left_shift
bitwise_right_shift = right_shift
concat = cat
cumulative_prod = cumprod
cumulative_sum = cumsum
divide = div
equal = eq
expand_dims = unsqueeze
greater = gt
greater_equal = ge
less = lt
less_equal = le
multiply = mul
negative = neg
not_equal = ne
permute_dims = permute
subtract = sub

broadcast_shapes = shape_broadcast
swish, swish_ = silu, silu_
inverse = _idioms.inverse

# PyTorch's and NumPy's names, where the meaning is the same.
absolute, mod, power, true_divide = abs, remainder, pow, div
arccos, arcsin, arctan, arctan2 = acos, asin, atan, atan2
arccosh, arcsinh, arctanh = acosh, asinh, atanh
array, as_tensor, from_numpy, identity = tensor, asarray, asarray, eye
det, tensor_split = linalg.det, array_split
bmm = mm = mv = matmul
concatenate, movedim, swapaxes = cat, moveaxis, transpose
device, dtype, get_num_threads, inference_mode = Device, DType, cpu_threads, no_grad
bool_, double, half, long, short = bool, float64, float16, int64, int16

# `from libtensor import *` leaves out the next four, which would hide Python's own.
globals()["__all__"] = [name for name in globals() if not name.startswith("_")]
complex, copy, float, int = _idioms.complex, clone, float32, int32

_methods.add_methods()
_atexit.register(_core.stop_scheduling_releases)
_atexit.register(_core.note_exit_by_ctrl_c)
_os.register_at_fork(after_in_child=_core.reset_release_scheduling)
