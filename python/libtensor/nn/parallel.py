# SPDX-License-Identifier: MIT
"""Training one model on several ranks."""

from ._parallel import DistributedDataParallel

__all__ = ["DistributedDataParallel"]
