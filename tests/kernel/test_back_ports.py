# SPDX-License-Identifier: MIT
"""The module goes by what a kernel has, not by its version."""

import platform

import pytest
from project import run

# Linux 6.3 brought this. The module's own stand-in for it would clash with the declaration.
BACK_PORT = """
struct vm_area_struct;
void vm_flags_mod(struct vm_area_struct *vma, unsigned long set, unsigned long clear);
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the stock kernels are x86-64")
def test_the_module_builds_for_6_1_with_a_later_interface(tmp_path):
    kernel = run("tools/vm/kernel.sh", "6.1", may_skip=True).strip()
    header, folder = tmp_path / "back_port.h", tmp_path / "module"
    header.write_text(BACK_PORT)
    # Only the file that calls it is built, so the rest stays undefined.
    options = ["tensormem-y=kmod/module.o kmod/bar.o", "KBUILD_MODPOST_WARN=1"]
    options += ["KBUILD_MODPOST_NOFINAL=1", f"KCFLAGS=-include {header}"]
    run("tools/vm/build_module.sh", f"{kernel}/build", folder, *options)
    assert "HAVE_VM_FLAGS_MOD" in (folder / "probed.h").read_text()
