# SPDX-License-Identifier: MIT
"""What pyproject.toml cannot say: the version is the header's, and make builds the extension."""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# As for make, $BUILD moves the output.
BUILD = Path(os.environ.get("BUILD", "build"))
# A free-threaded Python has no stable ABI, so its wheel serves that version alone.
HAS_STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")


class BuildWithMake(build_ext):  # type: ignore[misc]
    def build_extension(self, extension: Extension) -> None:
        if subprocess.call(["make", f"BUILD={BUILD}", f"PYTHON={sys.executable}", "python"]):
            sys.exit("The build failed. docs/install.md lists the system packages that it needs.")
        target = Path(self.get_ext_fullpath(extension.name))
        built = BUILD / "python/libtensor" / target.name
        target.parent.mkdir(parents=True, exist_ok=True)
        self.copy_file(str(built), str(target))
        generated = [built.with_name(name) for name in ("_core.pyi", "_rows.py", "_table.py")]
        for path in *generated, *built.parent.glob("lib*.so"):
            self.copy_file(str(path), str(target.parent))


# All that setuptools writes goes here, and not among the sources.
SCRATCH = BUILD / "setuptools"
SCRATCH.mkdir(parents=True, exist_ok=True)

header = Path("libtensor/include/libtensor/base.h").read_text()
setup(
    version=".".join(re.findall(r"#define LT_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)", header)),
    ext_modules=[Extension("libtensor._core", sources=[], py_limited_api=HAS_STABLE_ABI)],
    cmdclass={"build_ext": BuildWithMake},
    options={
        "build": {"build_base": str(SCRATCH), "force": True},
        "egg_info": {"egg_base": str(SCRATCH)},
        "bdist_wheel": {"py_limited_api": "cp311"} if HAS_STABLE_ABI else {},
    },
)
