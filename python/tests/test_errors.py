# SPDX-License-Identifier: MIT
"""An error names what the Python caller wrote, and not what C calls it."""

import re
from pathlib import Path

import pytest

import libtensor as lt
from libtensor import _errors, nn

ROOT = Path(__file__).resolve().parents[2]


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
        (lambda x: lt.take(x, x, axis=0), "`indices` is f32, not i32 or i64"),
        (lambda x: nn.max_pool2d(x[None], 4), "; check `input` and `kernel_size`"),
        (lambda x: nn.layer_norm(x, (2,)), "`input` [2, 3] does not end in `normalized_shape` [2]"),
        (lambda x: lt.optim.Adam([]), "there are no parameters; check `params`"),
        (lambda x: lt.optim.Adam([x]), "(see requires_grad_()); check `params`"),
        (lambda x: lt.optim.SGD([x.requires_grad_()], lr=-1), "`lr` is -1, outside [0, inf)"),
        (lambda x: lt.optim.SGD(x.requires_grad_()), "`params` is a Tensor (put it in a list)"),
        (lambda x: x.requires_grad_().sub_(1), "(turn recording off with no_grad())"),
        (lambda x: x.requires_grad_().exp().backward(), "its gradient as `gradient`); check `x`"),
        (lambda x: lt.load("lt_reshape `x`"), '"lt_reshape `x`": No such file or directory'),
    ],
)
def test_a_message_has_pythons_names(call, ending):
    with pytest.raises(Exception, match=re.escape(ending) + "$"):
        call(lt.ones((2, 3)))


def test_each_synonym_joins_a_name_in_c_to_one_in_python():
    headers = "".join(path.read_text() for path in ROOT.glob("libtensor/include/libtensor/*.h"))
    in_python = " ".join(_errors.SYNONYMS.values()).split()
    assert set(_errors.SYNONYMS) <= set(re.findall(r"\w+", headers))
    assert set(in_python) <= set(re.findall(r"\w+", (ROOT / "abi/python.txt").read_text()))
