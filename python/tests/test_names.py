# SPDX-License-Identifier: MIT
"""The lists that must not drift apart: C's functions, Python's names, the stubs and the tests."""

import ast
import inspect
import re
from operator import attrgetter
from pathlib import Path

import pytest
from prototypes import HEADERS, Headers

import libtensor as lt

PACKAGE = Path(lt.__file__).parent

# Python has objects, exceptions and dicts of its own, and leaves the driver to C. It also leaves
# it the functions that the library calls back in the middle of its work, without the GIL.
C_HEADERS = {"base", "buffer", "dict", "drm", "error", "extension", "pci", "scope"}
DECLARED = {
    name.removeprefix("lt_")
    for name in Headers(path for path in HEADERS if path.stem not in C_HEADERS).functions
}
OTHER_NAMES = {
    "Generator": "generator_new generator_free",
    "Generator.load_state_dict": "generator_set_state",
    "Generator.state_dict": "generator_get_state",
    "Compiled": "graph_run graph_run_into graph_free share_grad",
    "Compiled.cache_info": "graph_cache_find graph_cache_put graph_cache_get_info",
    "Compiled.cache_clear": "graph_cache_new graph_cache_free",
    "Compiled.info": "graph_get_info",
    "Compiled.save_dot": "graph_save_dot",
    "Event.is_done": "event_is_done",
    "Event.wait": "event_wait",
    "File": "file_open file_close",
    "File.read_into": "file_read",
    "File.sync": "file_sync",
    "File.write": "file_write",
    "Reader": "reader_new reader_add reader_next reader_free locate_tensor",
    "Reader.info": "reader_get_info",
    "Reader.load_state_dict": "reader_set_state",
    "Reader.seek": "reader_seek",
    "Reader.state_dict": "reader_get_state",
    "Model": "model_load model_load_memory model_free model_input model_output read_into",
    "Model.check_batch": "model_check_batch",
    "Model.graph_count": "model_get_info",
    "Model.run": "model_run model_run_into model_find_input model_find_output",
    "Stream": "stream_new set_interrupt_check involves_stream",
    "Stream.close": "stream_free",
    "Stream.fileno": "stream_completion_fd",
    "Stream.on_complete": "stream_on_complete",
    "Stream.record_event": "event_record",
    "Stream.wait_event": "stream_wait_event",
    "compile": "capture_begin capture_input capture_input_like capture_end capture_cancel",
    "is_capturing": "set_capture_paused",
    **{f"linalg.{name}": name for name in lt.linalg.__all__ if name in DECLARED},
    **{f"fft.{name}": name for name in ("fft", "ifft", "rfft", "irfft")},
    "set_num_threads": "limit_cpu_threads",
    "numa_devices": "numa_device",
    "asarray": "float int uint bool is_defined",
    "backward": "backward_from",
    "avg_pool3d": "avg_pool_nd",
    "conv3d": "conv_nd",
    "conv_transpose3d": "conv_transpose_nd",
    "nn.integer_conv": "integer_conv_nd",
    "nn.requantized_conv": "requantized_conv_nd",
    "max_pool3d": "max_pool_nd max_pool_nd_with_indices",
    "copy_": "copy_in",
    "cross_entropy": "weighted_cross_entropy",
    "current_device": "current_stream default_stream stream_device stream_of",
    "data_ptr": "data mutable_data device_data mutable_device_data",
    "from_dlpack": "from_dlpack_legacy",
    "grad": "has_grad",
    "index": "get_element",
    "index_put_": "set_element",
    "is_grad_enabled": "grad_enabled",
    "linear": "linear_rounded",
    "load": "load_dict mmap_npy mmap_safetensors",
    "savez": "save_npz",
    "memory_stats": "memory_get_stats",
    "requires_grad_": "set_requires_grad",
    "scaled_dot_product_attention": "attention",
    "slice": "slice_axes",
    "synchronize": "stream_synchronize stream_synchronize_for synchronize_for",
    "use_device": "use_stream",
    "DType.itemsize": "dtype_size dtype_name",
    "Tensor.__dlpack__": "to_dlpack to_dlpack_no_copy to_dlpack_legacy to_dlpack_legacy_no_copy",
    "Tensor.dtype": "dtype_of",
    "Tensor.shape": "shape_of dim",
    "Tensor.tobytes": "copy_out",
    "optim.Adam": "adam",
    "optim.AdamW": "adamw",
    "optim.SGD": "sgd",
    "optim.Optimizer": "optimizer_free",
    "optim.Optimizer.load_state_dict": "optimizer_set_state",
    "optim.Optimizer.state_dict": "optimizer_get_state",
    "optim.Optimizer.lr": "optimizer_set_learning_rate",
    "optim.Optimizer.weight_decay": "optimizer_option optimizer_set_option",
    "optim.Optimizer.step": "optimizer_step",
    "optim.Optimizer.zero_grad": "optimizer_zero_grad",
    "optim.Optimizer.add_param_group": "optimizer_add_group",
    "optim.Optimizer.param_groups": "optimizer_group_option optimizer_set_group_option",
    "optim.lr_scheduler": "schedule_at",
    "autocast": "set_autocast autocast_dtype",
    "nn.Module.zero_grad": "zero_grad",
    "nn.utils": "clip_grad_norm clip_grad_value",
}


def public_names(module):
    return {name for name in vars(module) if not name.startswith("_")}


def test_every_c_function_has_a_python_name():
    functions = set(DECLARED)
    assert len(functions) > 400
    for python_name, c_names in OTHER_NAMES.items():
        assert attrgetter(python_name)(lt)
        assert functions >= set(c_names.split()), python_name
        functions -= set(c_names.split())
    missing = functions - public_names(lt) - public_names(lt.Tensor) - public_names(lt.nn)
    for name in missing:  # the two other forms of an op may be a keyword
        op = getattr(lt, re.sub("_(into)?$", "", name), None)
        assert op, f"lt_{name} has no Python name"
        assert {"out", "inplace"} & set(inspect.signature(op).parameters), name


def public_functions():
    """Yields each function and each method of a public class, with its name."""
    modules = lt.fft, lt.linalg, lt.nn, lt.nn.init, lt.nn.utils, lt.optim, lt.optim.lr_scheduler
    for module in lt, *modules:
        for name in getattr(module, "__all__", public_names(module)):
            value = getattr(module, name)
            if inspect.isclass(value) and value is not lt.Tensor:
                yield from ((f"{name}.{key}", vars(value)[key]) for key in public_names(value))
            else:
                yield f"{module.__name__}.{name}", value


def was_called(function, called):
    if inspect.isfunction(function):
        return getattr(inspect.unwrap(function), "__code__", function.__code__) in called
    name = function.__name__
    spellings = (
        f"<built-in method libtensor.{name}>",
        f"<method '{name}' of 'libtensor.Tensor' objects>",
    )
    return not called.isdisjoint(spellings)


def test_the_other_tests_call_every_function(called_functions, torch):
    functions = {name: value for name, value in public_functions() if inspect.isroutine(value)}
    assert len(functions) > 400
    untested = [name for name, f in functions.items() if not was_called(f, called_functions)]
    assert not untested, f"no test calls {', '.join(sorted(untested))}"


def declared_in(stub):
    nodes = list(ast.walk(ast.parse((PACKAGE / stub).read_text())))
    variables = [n for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
    return {n.id for n in variables} | {
        n.name for n in nodes if isinstance(n, ast.FunctionDef | ast.ClassDef)
    }


def test_the_stub_has_every_function_and_every_method():
    declared = {name for name in declared_in("_core.pyi") if not name.startswith("_")}
    present = public_names(lt.Tensor) | public_names(lt._core)
    assert declared | {name for name in dir(lt._methods.Methods) if name[0] != "_"} == present


def test_the_network_functions_have_pytorchs_arguments():
    functional = pytest.importorskip("torch").nn.functional
    compared = 0
    for name in lt.nn.functional.__all__:
        theirs = getattr(functional, name, None)
        if not inspect.isfunction(theirs) or "args" in inspect.signature(theirs).parameters:
            continue  # it is not there, or does not tell
        their_list = list(inspect.signature(theirs).parameters.values())
        for place, ours in enumerate(inspect.signature(getattr(lt.nn, name)).parameters.values()):
            if ours.kind is ours.KEYWORD_ONLY and ours.name == "generator":
                continue
            (match,) = [parameter for parameter in their_list if parameter.name == ours.name]
            assert ours.default == match.default, (name, ours)
            assert ours.kind is ours.KEYWORD_ONLY or their_list[place] is match, (name, ours)
            compared += 1
    assert compared > 50
