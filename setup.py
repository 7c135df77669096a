# SPDX-License-Identifier: MIT
"""What pyproject.toml cannot say: the version is the header's, and make builds the extension."""

import os
import re
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# As for make, $BUILD moves the output.
BUILD = Path(os.environ.get("BUILD", "build"))


class BuildWithMake(build_ext):  # type: ignore[misc]
    def build_extension(self, extension: Extension) -> None:
        built = BUILD / "python/libtensor/_core.abi3.so"
        if subprocess.call(["make", f"BUILD={BUILD}", f"PYTHON={sys.executable}", "python"]):
            sys.exit("The build failed. docs/python.md lists the system packages that it needs.")
        target = Path(self.get_ext_fullpath(extension.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        self.copy_file(str(built), str(target))
        for library in built.parent.glob("lib*.so"):
            self.copy_file(str(library), str(target.parent))


header = Path("libtensor/include/libtensor/base.h").read_text()
setup(
    version=".".join(re.findall(r"#define LT_VERSION_\w+ (\d+)", header)),
    ext_modules=[Extension("libtensor._core", sources=[], py_limited_api=True)],
    cmdclass={"build_ext": BuildWithMake},
    options={
        "build": {"build_base": str(BUILD / "setuptools"), "force": True},
        "bdist_wheel": {"py_limited_api": "cp311"},
    },
)
