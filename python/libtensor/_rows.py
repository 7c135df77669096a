# SPDX-License-Identifier: MIT
"""The functions that the extension makes of the op table's rows. _rows.pyi has their types."""

from . import _core, _elementwise

globals().update(row for row in _core.elementwise.items() if not hasattr(_elementwise, row[0]))
