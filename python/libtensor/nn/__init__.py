# SPDX-License-Identifier: MIT
"""Layers, with the names, defaults and state-dict keys of torch.nn; and all of `functional`."""

# ruff: noqa: F403

from . import functional as functional, init as init, parallel as parallel, utils as utils
from ._activations import *
from ._containers import *
from ._layers import *
from ._losses import *
from ._module import *
from ._norms import *
from ._recurrent import *
from ._transformer import *
from ._windows import *
from .functional import *
