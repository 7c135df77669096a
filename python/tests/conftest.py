# SPDX-License-Identifier: MIT
"""The tests import the package from $BUILD/python, as do the programs that they start."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD", ROOT / "build")).resolve()

sys.path.insert(0, str(BUILD / "python"))
