# SPDX-License-Identifier: MIT
"""The manual's C compiles, its programs print what it shows, and its links lead somewhere."""

import re

import pytest
from project import BUILD, CC, ROOT, need_file, run

LIBRARIES = BUILD / "lib"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
FLAGS = ["-O1", "-Wall", "-Wextra", "-Wno-unused-parameter", "-Werror", f"-I{ROOT}/uapi"]
FLAGS += [f"-I{folder}" for folder in ROOT.glob("*/include")]
# A block that is no whole program leaves these out.
ASSUMED = ["libtensor/tensor.h", "tensormem.h", "sys/ioctl.h", "unistd.h"]
CODE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def examples():
    for page in PAGES:
        blocks = [*CODE.findall(page.read_text()), ("", "")]
        for number, (language, source) in enumerate(blocks):
            if language == "c":
                following, output = blocks[number + 1]
                shown = output if following == "text" else None
                yield pytest.param(source, shown, id=f"{page.stem}-{number}")


@pytest.mark.parametrize(("source", "shown"), examples())
def test_example(source, shown, tmp_path):
    (tmp_path / "example.c").write_text(source)
    is_whole = "int main(" in source
    assumed = [] if is_whole else [f"-include{header}" for header in ASSUMED]
    if "libtensor/mpi.h" in source:
        need_file(LIBRARIES / "libtensor-mpi.so", "libopenmpi-dev")
        assumed += run("pkg-config", "--cflags", "ompi-c").split()
    run(*CC, *FLAGS, *assumed, "-c", "example.c", cwd=tmp_path)
    if is_whole and shown:
        run(*CC, "example.o", f"-L{LIBRARIES}", f"-Wl,-rpath,{LIBRARIES}", "-ltensor", cwd=tmp_path)
        # The second run finds what the first has saved.
        assert [run("./a.out", cwd=tmp_path, timeout=300) for _ in range(2)] == [shown, shown]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", CODE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^:)#]*)#?([\w-]*)\)", CODE.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_names_that_it_mentions_exist(page):
    headers = [*ROOT.glob("*/include/libtensor/*.h"), *ROOT.glob("uapi/*.h")]
    declared = set(re.findall(r"\w+", "".join(header.read_text() for header in headers)))
    mentioned = re.findall(r"`((?:lt|LT|TENSORMEM)_\w+)\(", page.read_text())
    assert set(mentioned) - declared == set()
