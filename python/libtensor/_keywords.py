# SPDX-License-Identifier: MIT
"""
PyTorch's and NumPy's names for our keywords. The build reads this file too, so it imports nothing
from the package.
"""

from __future__ import annotations

from collections.abc import Collection

# For each of our keywords, the others that mean the same.
ALIASES = {
    "axis": ("dim", "dims"),
    "axes": ("dim", "dims"),
    "dim": ("axis",),
    "keepdims": ("keepdim",),
    "shape": ("size",),
    "k": ("diagonal",),
    "correction": ("ddof",),
    "min": ("a_min",),
    "max": ("a_max",),
    "num": ("steps",),
    "stop": ("end",),
    "shift": ("shifts",),
    "method": ("interpolation",),
    "weights": ("weight",),
}

# With these keywords, PyTorch's function of the same name gives something else.
PYTORCH_ONLY = ("dim", "keepdim", "unbiased")
DIFFERENCES = {
    "max": "gives (values, indices); write max(axis=) for the values, and argmax() for the indices",
    "min": "gives (values, indices); write min(axis=) for the values, and argmin() for the indices",
    "sort": "gives (values, indices); write sort(axis=) for the values, and argsort() for "
    "the indices",
    "std": "divides by n - 1; write std(axis=, correction=1, keepdims=)",
    "var": "divides by n - 1; write var(axis=, correction=1, keepdims=)",
    "median": "gives the lower of the middle two, and its index; write median(axis=) for their "
    'mean, or quantile(0.5, axis=, method="lower")',
}
DIFFERENCES["nanmedian"] = DIFFERENCES["median"]


def aliases_of(function: str, keywords: Collection[str]) -> dict[str, str]:
    """Maps each other keyword that the function knows to one of its own, or to an error's text."""
    if not keywords:
        return {}
    aliases = {alias: name for name in keywords for alias in ALIASES.get(name, ())}
    if function in DIFFERENCES:
        for name in PYTORCH_ONLY:
            aliases[name] = f"`{name}` is PyTorch's, whose {function}() {DIFFERENCES[function]}"
    return {alias: meaning for alias, meaning in aliases.items() if alias not in keywords}
