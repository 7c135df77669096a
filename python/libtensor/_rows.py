# SPDX-License-Identifier: MIT
"""The functions that the extension makes of the op table's rows. _rows.pyi has their types."""

from ._core import elementwise as _functions

globals().update(_functions)
