# SPDX-License-Identifier: MIT
"""What the rows of functions.def give: keywords, defaults, signatures and purity."""

import functools
import inspect
import pickle

import function_table
import pytest

import libtensor as lt


def test_an_argument_may_come_by_position_by_name_or_from_its_default():
    x = lt.asarray([[1.0, 3.0], [5.0, 11.0]])
    assert lt.var(x).item() == x.var().item() == 14
    assert lt.var(x, 1).tolist() == x.var(axis=1).tolist() == [1, 9]
    assert x.var(keepdims=True, axis=1, correction=1).tolist() == [[2], [18]]
    not_interned = "".join(["ax", "is"])
    assert lt.var(x, **{not_interned: 0}).tolist() == [4, 16]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: lt.mean(), "mean: `x` is missing"),
        (lambda x: x.transpose(dim1=0), "transpose: `dim0` is missing"),
        (lambda x: x.mean(0, True), "mean: expected at most 2 positional arguments, not 3"),
        (lambda x: lt.add(x, x, x), "add: expected at most 2 positional arguments, not 3"),
        (lambda x: x.mean(along=0), "mean: `along` is not one of its keywords"),
        (lambda x: lt.mean(x=x), "mean: `x` is not one of its keywords"),
        (lambda x: x.mean(0, axis=0), "mean: `axis` is given both by position and by name"),
    ],
)
def test_a_call_that_does_not_fit_the_signature_is_refused(call, message):
    with pytest.raises(TypeError, match=f"^{message}$"):
        call(lt.ones((2, 2)))


def test_a_function_and_its_method_have_a_signature_and_a_docstring():
    x = lt.ones(2)
    assert str(inspect.signature(lt.mean)) == "(x, /, axis=None, *, keepdims=False)"
    assert str(inspect.signature(x.mean)) == "(axis=None, *, keepdims=False)"
    assert lt.flip.__doc__ == x.flip.__doc__
    assert lt.flip.__doc__.startswith("Reverses the order")
    assert pickle.loads(pickle.dumps(lt.mean)) is lt.mean


def test_a_function_that_works_in_place_returns_its_target():
    x = lt.zeros(3)
    assert x.scatter_(0, [2], 5.0) is x
    assert lt.leaky_relu(-x, 0.5, out=x) is x
    assert x.tolist() == [0, 0, -2.5]


@pytest.mark.parametrize(
    "select",
    [
        lambda x: lt.masked_select(x, x > 1),
        lambda x: x.masked_select(x > 1),
        lambda x: functools.partial(lt.masked_select, x)(x > 1),
        lambda x: next(map(lt.masked_select, [x], [x > 1])),
    ],
)
def test_compile_sees_an_impure_function_however_it_is_called(select):
    compiled = lt.compile(select)
    for n in range(4):
        assert compiled(lt.asarray([0.0, n + 2])).tolist() == [n + 2]
    assert compiled.cache_info().captures == 0


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("f(x) | quick | lt_clone(x)", "one of pure, gradients and impure"),
        ("f(x) | pure impure | lt_clone(x)", "one of pure, gradients and impure"),
        ("f(x) | impure method | lt_clone(x)", "add this one in _methods.py"),
        ("f(x) | pure | lt_clonne(x)", "no public header declares lt_clonne"),
        ("f(x) | pure | lt_cast(x)", "lt_cast takes 2 arguments"),
        ("f(x, y) | pure | lt_clone(x)", "annotate `y`"),
    ],
)
def test_a_wrong_row_stops_the_build_with_the_reason(row, message):
    with pytest.raises(ValueError, match=message):
        function_table.make_row(*row.split(" | "))
