# SPDX-License-Identifier: MIT
"""The library's errors, in the names that a Python caller knows."""

from __future__ import annotations

import inspect
import re
from collections.abc import Collection

# What Python's functions call a parameter of C's, where none has the same name.
SYNONYMS = {
    "a": "x1 dim0 x input",
    "a_axes": "axes",
    "after": "pad",
    "axes": "axis",
    "axis": "dim",
    "b": "x2 dim1",
    "b_axes": "axes",
    "before": "pad",
    "columns": "n_cols",
    "count": "num n chunks arrays params",
    "divisor": "divisor_override",
    "dropout": "dropout_p",
    "end": "stop",
    "entries": "key",
    "epsilon": "eps",
    "first": "start_dim",
    "from": "source",
    "grad": "gradient",
    "index": "indices input",
    "kernel": "kernel_size",
    "labels": "target",
    "last": "end_dim",
    "learning_rate": "lr",
    "logits": "input",
    "mask": "attn_mask",
    "max": "max_val",
    "min": "min_val",
    "options": "kernel_size",
    "order": "axes n",
    "padding_index": "padding_idx",
    "parameters": "params",
    "position": "index",
    "result": "x",
    "rows": "n_rows",
    "shape": "normalized_shape",
    "shifts": "shift",
    "slope": "negative_slope weight",
    "sorted": "x1",
    "source": "src",
    "tensors": "arrays",
    "times": "repeats repetitions",
    "to": "destination",
    "value": "fill_value",
    "values": "x2",
    "x": "input",
    "x_shape": "input_shape",
}

# Wherever a message names a function or an option that only C has.
PHRASES = {
    "backward_from:": "backward:",
    "to_dlpack_legacy_no_copy:": "__dlpack__:",
    "to_dlpack_no_copy: ": "",
    "weighted_cross_entropy:": "cross_entropy:",
    "give lt_backward_from its gradient": "give its gradient",
    "keep_tape": "retain_graph=True",
    "lt_dequantize": "dequantize()",
    "lt_from_data": "from_data()",
    "lt_quantized_values": "quantized_values()",
    "lt_reshape": "reshape()",
    "lt_set_grad_enabled": "no_grad()",
    "lt_set_requires_grad": "requires_grad_()",
    "lt_to_device": "to_device()",
    "lt_transpose": "transpose()",
    "the lt_mmap_ form of this call": "mmap=True",
}

# Text in double quotes is the caller's own, such as a path, and is matched only to be passed over.
WORDS = re.compile(r'"[^"]*"|`(\w+)`|' + "|".join(PHRASES))
BLAME = re.compile(r"; check (`\w+`(?:(?:, | and )`\w+`)*)$")


def called_parameters() -> Collection[str] | None:
    """Those of the package's function that was called from outside it; None for an operator."""
    frame, parameters = inspect.currentframe(), None
    while frame and frame.f_globals.get("__package__") == __package__:
        if frame.f_globals is not globals():
            positional, spread, _, _ = inspect.getargvalues(frame)
            parameters = [*positional, spread or ""]
        frame = frame.f_back
    return parameters


def reword(message: str) -> str:
    """The extension calls this on each error, just before it raises it."""
    parameters = called_parameters()

    def python_name(name: str) -> str | None:
        if parameters is None:
            return "key" if name == "entries" else name
        choices = name, *SYNONYMS.get(name, "").split()
        return next((choice for choice in choices if choice in parameters), None)

    def replace(match: re.Match[str]) -> str:
        if match[1]:
            return f"`{python_name(match[1]) or match[1]}`"
        return PHRASES.get(match[0], match[0])

    blame = BLAME.search(message)
    cause = WORDS.sub(replace, message[: blame.start()] if blame else message)
    names = map(python_name, re.findall(r"`(\w+)`", blame[1]) if blame else [])
    blamed = [f"`{name}`" for name in dict.fromkeys(names) if name and f"`{name}`" not in cause]
    if not blamed:
        return cause
    *others, last = blamed
    return f"{cause}; check {', '.join(others)}{' and ' if others else ''}{last}"
