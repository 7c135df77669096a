# SPDX-License-Identifier: MIT
"""Nothing that abi/ records may go or change, and the comparison notices when it does."""

import platform

import pytest
from project import BUILD, need

import abi

NEEDS = {
    "libtensor-mpi.abi": ("lib/libtensor-mpi.so", "libopenmpi-dev"),
    "python.txt": ("python/libtensor/_core.abi3.so", "python3-dev"),
}


@pytest.fixture(autouse=True)
def libabigail():
    need("abidw", "abigail-tools")
    if platform.machine() != "x86_64":
        pytest.skip("the record is that of x86-64")


@pytest.mark.parametrize("name", sorted(path.name for path in abi.RECORD.iterdir()))
def test_what_was_released_is_still_there(name):
    if name in NEEDS and not (BUILD / NEEDS[name][0]).exists():
        pytest.skip(f"missing package {NEEDS[name][1]}")
    assert abi.changes(abi.RECORD / name, abi.describe(name, BUILD)) == ""


def replaced(text, old, new):
    assert old in text
    return text.replace(old, new)


@pytest.mark.parametrize(
    ("old", "new", "blamed"),
    [
        ("'lt_tril", "'lt_another", "lt_tril"),
        ("LIBTENSOR_0.1", "LIBTENSOR_0.2", "lt_tril"),
        ("name='LT_F16' value='10'", "name='LT_F16' value='20'", "LT_F16"),
        ("name='pinned_for'", "name='near'", "pinned_for"),
    ],
)
def test_a_change_of_the_library_is_noticed(old, new, blamed):
    record = abi.RECORD / "libtensor.abi"
    assert blamed in abi.changes(record, replaced(record.read_text(), old, new))


def test_a_changed_prototype_is_noticed(tmp_path, monkeypatch):
    (original,) = (header for header in abi.HEADERS if header.name == "graph.h")
    header = tmp_path / original.name
    header.write_text(replaced(original.read_text(), "free(lt_graph *", "free(lt_tensor *"))
    monkeypatch.setattr(abi, "HEADERS", [header, *(set(abi.HEADERS) - {original})])
    report = abi.changes(abi.RECORD / "libtensor.abi", abi.describe("libtensor.abi", BUILD))
    assert "0 Removed, 1 Changed" in report
    assert "lt_graph_free" in report


@pytest.mark.parametrize(
    ("old", "new", "blamed"),
    [
        ("__u32 bits;", "__u16 bits;", "tensormem_dma_mask"),
        ("__s32 fd;\n\t__s32 node;", "__s32 node;\n\t__s32 fd;", "tensormem_query"),
        ("__u32 count;", "__u32 vectors;", "tensormem_irqs"),
        ("bars[TENSORMEM_BAR_COUNT];", "bars[TENSORMEM_BAR_COUNT]; __u32 more;", "device_info"),
        ("TYPE, 0x16)", "TYPE, 0x17)", "TENSORMEM_RESET"),
        ("PIN_READ_ONLY\t\t0x1U", "PIN_READ_ONLY 0x2U", "TENSORMEM_PIN_READ_ONLY"),
    ],
)
def test_a_change_of_the_ioctls_is_noticed(tmp_path, old, new, blamed):
    header = tmp_path / "tensormem.h"
    header.write_text(replaced(abi.IOCTL_HEADER.read_text(), old, new))
    report = abi.changes(abi.RECORD / "ioctls.abi", abi.describe_ioctls(header))
    report += abi.changes(abi.RECORD / "macros.txt", abi.describe_macros([*abi.HEADERS, header]))
    assert blamed in report
