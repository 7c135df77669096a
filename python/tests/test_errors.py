# SPDX-License-Identifier: MIT
"""An error names what the Python caller wrote, and not what C calls it."""

import inspect
import operator
import pickle
import re

import pytest
from project import ROOT

import libtensor as lt
from libtensor import _errors, nn


@pytest.mark.parametrize(
    ("call", "ending"),
    [
        (lambda x: x.sum(axis=2), "; check `axis`"),
        (lambda x: x.transpose(0, 2), "; check `dim1`"),
        (lambda x: x.gather(2, x), "; check `dim`"),
        (lambda x: x[5], "; check `x` and `key`"),
        (lambda x: lt.where(x, x, x.T), "; check `a`, `b` and `c`"),
        (lambda x: lt.tensordot(x, x, axes=1), "; check `x1`, `x2` and `axes`"),
        (lambda x: lt.concat([x, x.T]), "; check `arrays`"),
        (lambda x: lt.pad(x, (-9, 0)), "; check `pad`"),
        (lambda x: nn.relu(x > 0), "; check `input`"),
        (lambda x: lt.take(x, x, axis=0), "`indices` is f32, not i32 or i64"),
        (lambda x: nn.max_pool2d(x[None], 4), "; check `input` and `kernel_size`"),
        (lambda x: nn.layer_norm(x, (2,)), "`input` [2, 3] does not end in `normalized_shape` [2]"),
        (lambda x: lt.optim.Adam([]), "there are no parameters; check `params`"),
        (lambda x: lt.optim.Adam([x]), "(see `requires_grad_()`); check `params`"),
        (lambda x: lt.optim.SGD([x.requires_grad_()], lr=-1), "`lr` is -1, outside [0, inf)"),
        (lambda x: lt.optim.SGD(x.requires_grad_()), "`params` is a Tensor (put it in a list)"),
        (lambda x: x.requires_grad_().sub_(1), "(turn recording off with `no_grad()`)"),
        (
            lambda x: x.requires_grad_().exp().backward(),
            "its gradient as `gradient` to `backward()`); check `x`",
        ),
        (lambda x: nn.cross_entropy(x, lt.arange(1)), "`target` [1] does not match `input` [2, 3]"),
        (
            lambda x: lt.load('"`lt_reshape()`; check `x`'),
            '"`lt_reshape()`; check `x`": No such file or directory',
        ),
        (lambda x: lt.load("lt_reshape `x`"), '"lt_reshape `x`": No such file or directory'),
    ],
)
def test_a_message_has_pythons_names(call, ending):
    with pytest.raises(Exception, match=re.escape(ending) + "$"):
        call(lt.ones((2, 3)))


def fake(x):
    return x.to_device("fake")


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("float", float),
        ("float", lambda x: float(fake(x)[0, 0])),
        ("int", lambda x: int(fake(x)[0, 0])),
        ("bool", bool),
        ("item", lambda x: x.item()),
        ("__index__", lambda x: operator.index(fake(lt.asarray(1)))),
        ("tolist", lambda x: fake(x).tolist()),
        ("tobytes", lambda x: fake(x).tobytes()),
        ("__getitem__", lambda x: x[5]),
        ("__getitem__", lambda x: x[[0, 7]]),
        ("__getitem__", lambda x: x[[0, [1]]]),
        ("__setitem__", lambda x: x.__setitem__(0, x)),
        ("__setitem__", lambda x: x.__setitem__(0, [1, 2])),
        ("__contains__", lambda x: x.T in x),
        ("__imatmul__", lambda x: operator.imatmul(x, x)),
        ("__dlpack__", lambda x: fake(x).__dlpack__()),
        ("add", lambda x: x + x.T),
        ("add", lambda x: lt.add(x, x, out=x.T)),
        ("add_", lambda x: x.add_(x.T)),
        ("matmul", lambda x: x @ x),
        ("reshape", lambda x: x.reshape(7)),
        ("expand", lambda x: x.expand(7)),
        ("Stream", lambda x: lt.Stream("cpu", capacity=0)),
        ("backward", lambda x: x.backward()),
        ("save", lambda x: lt.save("/dev/null/x.safetensors", {"x": x})),
        ("save", lambda x: lt.save("/dev/null/x.safetensors", {"\0": x})),
        ("load", lambda x: lt.load("/dev/null/x.npy")),
        ("Adam", lambda x: lt.optim.Adam([x])),
        ("hardtanh", lambda x: nn.hardtanh("x")),
        ("cross_entropy", lambda x: nn.cross_entropy(x, lt.asarray([0, 7]), weight=x[0])),
        ("mse_loss", lambda x: nn.mse_loss(x, x.T)),
        ("scaled_dot_product_attention", lambda x: nn.scaled_dot_product_attention(x, x.T, x)),
    ],
)
def test_a_message_begins_with_what_was_called(name, call):
    with pytest.raises(Exception, match=rf"^(\[Errno \d+\] )?{name}: "):
        call(lt.ones((2, 3)))


@pytest.mark.parametrize("module", [lt, nn])
def test_no_function_fails_under_the_name_of_another(module):
    """Each function is given tensors that do not fit together, for all that it requires."""
    refusals, wrong = 0, []
    for name, function in inspect.getmembers(module, inspect.isroutine):
        if name.startswith("_") or not function.__module__.startswith("libtensor"):
            continue
        parameters = inspect.signature(function).parameters.values()
        required = sum(p.default is p.empty and p.kind <= p.VAR_POSITIONAL for p in parameters)
        for device in "cpu", "fake":
            try:
                function(*(lt.ones((2, 3 + i), device=device) for i in range(required)))
            except Exception as error:
                if _errors.parts_of(error):
                    refusals += 1
                    named = str(error).partition(": ")[0]
                    if getattr(module, named, None) is not function:
                        wrong.append(f"{name}() says {error}")
    assert not wrong
    assert refusals


def test_a_failure_on_a_stream_names_the_op_and_the_call_that_found_it():
    x, stream = lt.ones(3), lt.Stream("cpu")
    with stream:
        y = lt.take(x, lt.asarray([7]))
        with pytest.raises(IndexError, match=r"^tolist: queued work failed: take: index 7"):
            y.tolist()


def test_an_error_from_the_programs_own_code_keeps_its_name():
    class Axis:
        def __index__(self):
            return lt.ones(2) @ lt.ones(3)

    with pytest.raises(ValueError, match=r"^matmul: "):
        lt.ones((2, 3)).transpose(Axis(), 0)


def test_an_exception_can_be_sent_to_another_process():
    with pytest.raises(FileNotFoundError) as caught:
        lt.load("missing.npy")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy)) == (FileNotFoundError, str(caught.value))


def test_each_renamed_function_exists_in_c():
    headers = "".join(path.read_text() for path in ROOT.glob("libtensor/include/libtensor/*.h"))
    assert all(name.removesuffix(")") in headers for name in _errors.FUNCTION_NAMES)
