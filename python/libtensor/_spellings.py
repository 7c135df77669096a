# SPDX-License-Identifier: MIT
"""Letting the functions that are written in Python take the other keywords of _keywords.py."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ._keywords import aliases_of

Function = TypeVar("Function", bound=Callable[..., Any])


def takes_aliases(function: Function) -> Function:
    code = function.__code__
    names = code.co_varnames[code.co_posonlyargcount : code.co_argcount + code.co_kwonlyargcount]
    aliases = aliases_of(function.__name__, names)

    def own_keywords(given: dict[str, Any]) -> dict[str, Any]:
        own = {aliases.get(name, name): value for name, value in given.items()}
        if len(own) < len(given):
            raise TypeError(f"{function.__name__}: a keyword is given under two names")
        return own

    @functools.wraps(function)
    def with_aliases(*arguments: Any, **keywords: Any) -> Any:
        return function(*arguments, **own_keywords(keywords)) if keywords else function(*arguments)

    return cast(Function, with_aliases)
