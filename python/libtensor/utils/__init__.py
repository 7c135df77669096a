# SPDX-License-Identifier: MIT
"""What torch.utils has for training."""

from . import checkpoint as checkpoint
