# SPDX-License-Identifier: MIT
"""
libtensor: the Python array API standard, 2024.12, over a C tensor library.

`nn` has the functions of torch.nn.functional, and `optim` the optimizers.
"""

# ruff: noqa: F403, F405

import atexit as _atexit
import math as _math
import os as _os
import sys as _sys

from . import _core, _methods, nn as nn, optim as optim
from ._autograd import (
    backward as backward,
    enable_grad as enable_grad,
    grad as grad,
    no_grad as no_grad,
    requires_grad_ as requires_grad_,
    set_grad as set_grad,
    set_grad_enabled as set_grad_enabled,
)
from ._compile import Compiled as Compiled, compile as compile
from ._core import Tensor as Tensor
from ._create import (
    arange as arange,
    astype as astype,
    copy_ as copy_,
    eye as eye,
    full as full,
    meshgrid as meshgrid,
    to as to,
    to_device as to_device,
)
from ._devices import (
    __array_namespace_info__ as __array_namespace_info__,
    current_device as current_device,
    device_of as device_of,
    memory_stats as memory_stats,
    numa_devices as numa_devices,
)
from ._dtypes import (
    can_cast as can_cast,
    finfo as finfo,
    iinfo as iinfo,
    isdtype as isdtype,
    promote as promote,
    result_type as result_type,
)
from ._elementwise import (
    add_n as add_n,
    clamp as clamp,
    clamp_ as clamp_,
    clip as clip,
    isclose as isclose,
    mul_n as mul_n,
)
from ._exchange import (
    asarray as asarray,
    from_data as from_data,
    from_dlpack as from_dlpack,
    wrap as wrap,
)
from ._files import (
    TensorDict as TensorDict,
    load as load,
    load_safetensors as load_safetensors,
    save as save,
    save_npy as save_npy,
    save_safetensors as save_safetensors,
)
from ._index import (
    index_put as index_put,
    index_put_ as index_put_,
    nonzero as nonzero,
    take as take,
)
from ._join import cat as cat, pad as pad, repeat as repeat, roll as roll
from ._linalg import quantized_axis as quantized_axis, tensordot as tensordot
from ._random import (
    Generator as Generator,
    default_generator as default_generator,
    manual_seed as manual_seed,
    rand as rand,
    rand_ as rand_,
    randint as randint,
    randint_ as randint_,
    randn as randn,
    randn_ as randn_,
    randperm as randperm,
)
from ._reduce import (
    cumprod as cumprod,
    cumsum as cumsum,
    prod as prod,
    searchsorted as searchsorted,
    sum as sum,
    topk as topk,
    unique_all as unique_all,
    unique_counts as unique_counts,
    unique_inverse as unique_inverse,
)
from ._rows import *
from ._streams import (
    Event as Event,
    Progress as Progress,
    Stream as Stream,
    on_complete as on_complete,
    progress_of as progress_of,
    synchronize as synchronize,
)
from ._types import Device as Device, DType as DType, PinnedFor as PinnedFor
from ._views import (
    broadcast_arrays as broadcast_arrays,
    chunk as chunk,
    matrix_transpose as matrix_transpose,
    reshape as reshape,
    shape_broadcast as shape_broadcast,
    slice as slice,
    split as split,
    unstack as unstack,
)
from .nn import (
    avg_pool2d as avg_pool2d,
    conv2d as conv2d,
    conv2d_input_grad as conv2d_input_grad,
    conv2d_weight_grad as conv2d_weight_grad,
    cross_entropy as cross_entropy,
    dropout as dropout,
    embedding as embedding,
    max_pool2d as max_pool2d,
    max_pool2d_grad as max_pool2d_grad,
    max_pool2d_with_indices as max_pool2d_with_indices,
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

# The standard's names, where C has another.
bitwise_invert = bitwise_not
bitwise_left_shift = left_shift
bitwise_right_shift = right_shift
concat = cat
conj = real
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
unique = unique_values

_methods.add_methods()
_atexit.register(_core.stop_scheduling_releases)
_atexit.register(_core.note_exit_by_ctrl_c)
_os.register_at_fork(after_in_child=_core.reset_release_scheduling)
