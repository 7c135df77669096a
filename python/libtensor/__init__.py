# SPDX-License-Identifier: MIT
"""
libtensor: the Python array API standard, 2024.12, over a C tensor library.

`nn` has the functions of torch.nn.functional, and `optim` the optimizers.
"""

# ruff: noqa: F403, F405

import atexit as _atexit
import math as _math
import os as _os

from . import _core, _methods, nn as nn, optim as optim
from ._autograd import (
    backward as backward,
    detach as detach,
    enable_grad as enable_grad,
    grad as grad,
    is_grad_enabled as is_grad_enabled,
    no_grad as no_grad,
    requires_grad as requires_grad,
    requires_grad_ as requires_grad_,
    set_grad as set_grad,
    set_grad_enabled as set_grad_enabled,
)
from ._compile import (
    Compiled as Compiled,
    compile as compile,
    is_capturing as is_capturing,
)
from ._core import Tensor as Tensor
from ._create import (
    arange as arange,
    astype as astype,
    cast as cast,
    clone as clone,
    contiguous as contiguous,
    copy_ as copy_,
    empty as empty,
    empty_like as empty_like,
    empty_reserved as empty_reserved,
    eye as eye,
    full as full,
    full_like as full_like,
    linspace as linspace,
    meshgrid as meshgrid,
    ones as ones,
    ones_like as ones_like,
    pin_memory as pin_memory,
    to as to,
    to_device as to_device,
    tril as tril,
    triu as triu,
    zeros as zeros,
    zeros_like as zeros_like,
)
from ._devices import (
    __array_namespace_info__ as __array_namespace_info__,
    allow_tf32 as allow_tf32,
    cpu_isa as cpu_isa,
    cpu_nodes as cpu_nodes,
    cpu_threads as cpu_threads,
    current_device as current_device,
    device_description as device_description,
    device_of as device_of,
    memory_set_cache_limit as memory_set_cache_limit,
    memory_stats as memory_stats,
    memory_trim as memory_trim,
    stream_handle as stream_handle,
    use_device as use_device,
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
    celu as celu,
    clamp as clamp,
    clamp_ as clamp_,
    clip as clip,
    elu as elu,
    hardsigmoid as hardsigmoid,
    hardtanh as hardtanh,
    imag as imag,
    isclose as isclose,
    leaky_relu as leaky_relu,
    mul_n as mul_n,
    real as real,
    selu as selu,
    softplus as softplus,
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
    load_npy as load_npy,
    load_safetensors as load_safetensors,
    save as save,
    save_npy as save_npy,
    save_safetensors as save_safetensors,
)
from ._index import (
    argwhere as argwhere,
    gather as gather,
    index as index,
    index_put as index_put,
    index_put_ as index_put_,
    masked_select as masked_select,
    nonzero as nonzero,
    scatter as scatter,
    scatter_ as scatter_,
    scatter_add as scatter_add,
    scatter_add_ as scatter_add_,
    take as take,
    take_along_axis as take_along_axis,
)
from ._join import (
    cat as cat,
    pad as pad,
    repeat as repeat,
    roll as roll,
    stack as stack,
    tile as tile,
)
from ._linalg import (
    dequantize as dequantize,
    is_quantized as is_quantized,
    matmul as matmul,
    quantize as quantize,
    quantized_axis as quantized_axis,
    quantized_from as quantized_from,
    quantized_scale as quantized_scale,
    quantized_values as quantized_values,
    quantized_zero_point as quantized_zero_point,
    tensordot as tensordot,
    vecdot as vecdot,
)
from ._numa import (
    numa_bytes_on as numa_bytes_on,
    numa_devices as numa_devices,
    numa_interleave as numa_interleave,
    numa_migrate as numa_migrate,
    numa_replicate as numa_replicate,
)
from ._query import (
    data_ptr as data_ptr,
    dim_tensor as dim_tensor,
    freeze as freeze,
    is_alias_of as is_alias_of,
    is_contiguous as is_contiguous,
    is_fake as is_fake,
    is_lazy as is_lazy,
    is_pinned as is_pinned,
    is_same as is_same,
    is_unique as is_unique,
    ndim_tensor as ndim_tensor,
    numel as numel,
    numel_tensor as numel_tensor,
    realize as realize,
    shape_broadcast as shape_broadcast,
    shape_equal as shape_equal,
    shape_matmul as shape_matmul,
    shape_numel as shape_numel,
    shape_strides as shape_strides,
    shape_tensor as shape_tensor,
    shape_validate as shape_validate,
    to_string as to_string,
)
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
    all as all,
    any as any,
    argmax as argmax,
    argmin as argmin,
    argsort as argsort,
    count_nonzero as count_nonzero,
    cumprod as cumprod,
    cumsum as cumsum,
    diff as diff,
    log_softmax as log_softmax,
    logsumexp as logsumexp,
    max as max,
    mean as mean,
    min as min,
    prod as prod,
    searchsorted as searchsorted,
    softmax as softmax,
    sort as sort,
    std as std,
    sum as sum,
    topk as topk,
    unique_all as unique_all,
    unique_counts as unique_counts,
    unique_inverse as unique_inverse,
    unique_values as unique_values,
    var as var,
)
from ._rows import *
from ._streams import (
    Event as Event,
    Progress as Progress,
    Stream as Stream,
    clear_failure as clear_failure,
    on_complete as on_complete,
    progress_of as progress_of,
    synchronize as synchronize,
)
from ._types import Device as Device, DType as DType, PinnedFor as PinnedFor
from ._views import (
    broadcast_arrays as broadcast_arrays,
    broadcast_to as broadcast_to,
    chunk as chunk,
    expand as expand,
    flatten as flatten,
    flip as flip,
    matrix_transpose as matrix_transpose,
    moveaxis as moveaxis,
    permute as permute,
    reshape as reshape,
    select as select,
    slice as slice,
    split as split,
    squeeze as squeeze,
    t as t,
    transpose as transpose,
    unsqueeze as unsqueeze,
    unstack as unstack,
    view as view,
)
from .nn import (
    avg_pool2d as avg_pool2d,
    batch_norm as batch_norm,
    conv2d as conv2d,
    conv2d_input_grad as conv2d_input_grad,
    conv2d_weight_grad as conv2d_weight_grad,
    cross_entropy as cross_entropy,
    dropout as dropout,
    embedding as embedding,
    layer_norm as layer_norm,
    linear as linear,
    max_pool2d as max_pool2d,
    max_pool2d_grad as max_pool2d_grad,
    max_pool2d_with_indices as max_pool2d_with_indices,
    mse_loss as mse_loss,
    rms_norm as rms_norm,
    scaled_dot_product_attention as scaled_dot_product_attention,
)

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
_atexit.register(_core.stop_reminders)
_atexit.register(_core.note_how_it_ended)
_os.register_at_fork(after_in_child=_core.forget_reminders)
