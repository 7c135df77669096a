# SPDX-License-Identifier: MIT
"""tensorctl where it needs neither the module nor root. tests/kernel has the rest."""

import json
import os
import resource
import subprocess
from pathlib import Path

import pytest
from project import BUILD

ABSENT = "fffe:ff:1f.7"


def tensorctl(*arguments, stdout=subprocess.PIPE, **variables):
    return subprocess.run(
        [BUILD / "bin/tensorctl", *arguments],
        env=os.environ | variables,
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
    )


def info(**variables):
    result = tensorctl("info", "--json", **variables)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


def topics(report):
    return {shortfall["topic"] for shortfall in report["shortfalls"]}


def test_info_agrees_with_the_system():
    report = info(LT_CPU_ISA="generic", LT_NUM_THREADS="1")
    assert (report["cpu"]["isa"], report["cpu"]["threads"]) == ("generic", 1)
    assert {"cpu", "reference", "fake"} <= set(report["devices"])
    nodes = Path("/sys/devices/system/node").glob("node[0-9]*")
    assert [node["node"] for node in report["nodes"]] == sorted(int(n.name[4:]) for n in nodes)
    assert report["module"]["loaded"] == Path("/sys/module/tensormem").exists()
    assert ("module" in topics(report)) == (not report["module"]["usable"])
    assert report["iommu"]["present"] == any(Path("/sys/kernel/iommu_groups").glob("*"))
    assert ("iommu" in topics(report)) == (not report["iommu"]["remaps_interrupts"])
    limit, _ = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    assert report["memlock"]["limit_bytes"] == (None if report["memlock"]["unlimited"] else limit)


def test_a_setting_that_cannot_be_met_is_a_shortfall_in_both_forms():
    report = info(LT_CPU_ISA="abacus")
    assert report["cpu"]["isa"] is None
    assert "cpu" in topics(report)
    text = tensorctl("info", LT_CPU_ISA="abacus").stdout
    assert "abacus" in text
    for shortfall in report["shortfalls"]:
        assert f"{shortfall['topic']}: {shortfall['problem']}\n" in text
        assert f"remedy: {shortfall['remedy']}\n" in text


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Usage:"),
        (["dance"], "unknown command 'dance'"),
        (["info", "extra"], "unexpected argument 'extra'"),
        (["info", "--force"], "info does not take --force"),
        (["info", "--colour"], "--colour"),
        (["bind"], "needs a PCI address"),
        (["bind", ABSENT, ABSENT], "unexpected argument"),
        (["bind", "--json", ABSENT], "bind does not take --json"),
        (["bind", f"../{ABSENT}"], "not a PCI address"),
        (["unbind", "fffe:ff:20.0"], "not a PCI address"),
        (["unbind", ""], "not a PCI address"),
    ],
)
def test_a_mistake_in_the_arguments_is_named(arguments, words):
    result = tensorctl(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr


@pytest.mark.parametrize("command", ["bind", "unbind"])
def test_an_absent_device_is_an_error(command):
    result = tensorctl(command, ABSENT.upper())
    assert result.returncode == 1
    assert f"no PCI device {ABSENT}" in result.stderr


def test_buffers_works_or_points_to_the_remedy():
    result = tensorctl("buffers", "--json")
    if info()["module"]["usable"]:
        assert "owners" in json.loads(result.stdout)
    else:
        assert (result.returncode, result.stdout) == (1, "")
        assert "tensorctl info" in result.stderr


def test_a_failed_write_is_an_error():
    with Path("/dev/full").open("w") as full:
        result = tensorctl("info", stdout=full)
    assert result.returncode == 1
    assert "standard output" in result.stderr
