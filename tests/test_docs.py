# SPDX-License-Identifier: MIT
"""The manual's C compiles, its programs print what it shows, and its links lead somewhere."""

import re
import sys

import pytest
from onnx_files import model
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


# These complete the README's first snippets. The model negates its input.
AROUND_PYTHON = """import libtensor as lt
image = lt.asarray([1.0, -2.0])
%s
print(*(f"{x:g}" for x in logits.tolist()))
"""
AROUND_C = """#include <libtensor/tensor.h>
#include <stdio.h>
%s
int main(void)
{
	lt_tensor *image = lt_from_data((float[]){ 1, -2 }, LT_SHAPE(2), LT_F32, NULL), *logits;
	const float *data = classify(image, &logits) ? NULL : lt_data(logits);

	return data ? printf("%%g %%g\\n", data[0], data[1]) < 0 : puts(lt_error_message());
}
"""


def first_snippet(language, folder):
    """Returns a snippet of the README's first screen, and writes the model that it loads."""
    need_file(BUILD / "obj/models/onnx/model.o", "nanopb")
    (folder / "model.onnx").write_bytes(model("pixels", ["logits = Neg pixels"], "logits"))
    return dict(CODE.findall((ROOT / "README.md").read_text())[:2])[language]


def test_the_readme_runs_a_model_in_c(tmp_path):
    (tmp_path / "example.c").write_text(AROUND_C % first_snippet("c", tmp_path))
    linking = f"-L{LIBRARIES}", f"-Wl,-rpath,{LIBRARIES}", "-ltensor"
    run(*CC, *FLAGS, "example.c", *linking, cwd=tmp_path)
    assert run("./a.out", cwd=tmp_path) == "-1 2\n"


def test_the_readme_runs_a_model_in_python(tmp_path):
    need_file(BUILD / "python/libtensor", "python3-dev")
    source = AROUND_PYTHON % first_snippet("python", tmp_path)
    printed = run(sys.executable, "-c", source, cwd=tmp_path, PYTHONPATH=str(BUILD / "python"))
    assert printed == "-1 2\n"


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


def test_the_guide_trains_on_a_data_set_in_files_and_resumes(tmp_path):
    need_file(BUILD / "python/libtensor", "python3-dev")
    source = dict(CODE.findall((ROOT / "docs/guide-batch.md").read_text()))["python"]
    data = """import libtensor as lt
random = lt.Generator(0)
for part in range(2):
    x = lt.randn(9000, 256, generator=random)
    lt.save(f"x-{part}.npy", x), lt.save(f"y-{part}.npy", x.sum(axis=1))"""
    programs = data, *[source + "print(weight.mean().item(), hash(tuple(weight.tolist())))"] * 2
    _, whole, resumed = (
        run(sys.executable, "-c", program, cwd=tmp_path, PYTHONPATH=str(BUILD / "python"))
        for program in programs
    )
    assert whole == resumed
    assert 0.9 < float(whole.split()[0]) < 1.1
