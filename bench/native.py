# SPDX-License-Identifier: MIT
"""The parts of the benchmark that are written in C."""

from __future__ import annotations

import ctypes
import os
from pathlib import Path

BUILD = Path(os.environ["LT_BENCH_BUILD"])

library = ctypes.CDLL(str(BUILD / "bench/libnative.so"))
library.capture_model.restype = ctypes.c_void_p
library.multiply_and_add.restype = library.seconds_to_capture_chain.restype = ctypes.c_double
