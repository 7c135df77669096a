# SPDX-License-Identifier: MIT
"""The driver as an administrator installs it. DKMS works in a temporary folder."""

import os
import platform
from pathlib import Path

import pytest
from project import files_under, run

SYSTEM_PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the stock kernels are for x86-64")
@pytest.mark.parametrize("name", ["6.1", "6.12"])
def test_dkms_builds_the_module(tmp_path, name):
    dkms = Path(run("tools/vm/kernel.sh", "dkms", may_skip=True).strip()) / "usr/sbin/dkms"
    kernel = Path(run("tools/vm/kernel.sh", name, may_skip=True).strip())
    release = (kernel / "release").read_text().strip()
    run("make", "install-driver", f"DESTDIR={tmp_path}")
    (source,) = (tmp_path / "usr/src").iterdir()
    version = source.name.removeprefix("tensormem-")
    for folder in ("dkms", "modules"):
        (tmp_path / folder).mkdir()
    run(
        *(dkms, "build", f"tensormem/{version}", "-k", release),
        *("--sourcetree", source.parent, "--kernelsourcedir", kernel / "build"),
        *("--dkmstree", tmp_path / "dkms", "--installtree", tmp_path / "modules"),
        PATH=SYSTEM_PATH,
        # DKMS would otherwise make its signing key in /var/lib/dkms.
        mok_signing_key=str(tmp_path / "mok.key"),
        mok_certificate=str(tmp_path / "mok.pub"),
    )
    (module,) = (tmp_path / "dkms/tensormem" / version / release).glob("*/module/tensormem.ko*")
    assert run("modinfo", "--field", "vermagic", module, PATH=SYSTEM_PATH).split()[0] == release


def test_uninstall_removes_what_install_added(tmp_path):
    run("make", "install-driver", f"DESTDIR={tmp_path}")
    assert {path for path in files_under(tmp_path) if not path.startswith("usr/src/")} == {
        "usr/local/lib/udev/rules.d/60-tensormem.rules",
        "usr/local/lib/sysusers.d/tensormem.conf",
    }
    run("make", "uninstall-driver", f"DESTDIR={tmp_path}")
    assert files_under(tmp_path) == set()
