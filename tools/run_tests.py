# SPDX-License-Identifier: MIT
"""Run test programs that print TAP, and pytest, and count their cases together."""

import argparse
import importlib.util
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

import vulkan_checks
from job_slots import JobSlots

SKIP_STATUS = 77
TAP_PLAN = re.compile(r"1\.\.(\d+)")
TAP_CASE = re.compile(r"(not )?ok \d+(?: -)? ?(.*?) ?(?:# SKIP ?(.*))?")
END_OF_PROGRAM = re.compile(r"^== exit status (\d+)\n", re.MULTILINE)
TOOLS = Path(__file__).resolve().parent
MISSING_PACKAGE = re.compile(r"missing package|could not import")


@dataclass
class Case:
    name: str
    outcome: Literal["passed", "failed", "skipped"]
    detail: str = ""


Job = Callable[[], list[Case]]


@dataclass
class Run:
    status: int | None  # None after a time-out
    output: str

    def describe(self) -> str:
        if self.status is None:
            return "timed out"
        if self.status < 0:
            return f"killed by signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"exit status {self.status}"


def skipped(name: str, reason: str) -> Case:
    if not reason:
        return Case(name, "failed", "skipped without a reason")
    if os.environ.get("CI") == "true" and MISSING_PACKAGE.search(reason):
        return Case(name, "failed", f"{reason} (CI=true allows no such skip)")
    return Case(name, "skipped", reason)


def parse_tap(label: str, run: Run) -> list[Case]:
    """A program that stops early, or fails with no failed case, counts as one more failure."""
    cases: list[Case] = []
    planned = None
    notes: list[str] = []  # what was printed since the last case
    for line in run.output.splitlines():
        if plan := TAP_PLAN.fullmatch(line):
            planned = (planned or 0) + int(plan[1])
        elif result := TAP_CASE.fullmatch(line):
            failed, name, skip = result.groups()
            # cmocka has the name after SKIP, so SKIP() in support.h prints the reason first.
            # Debian 12's also says "not ok".
            reasons = re.findall(r"^skipped: (.*)", "\n".join(notes), re.MULTILINE)
            if skip is not None and (failed or reasons) and not name:
                cases.append(skipped(f"{label}: {skip}", "".join(reasons)))
            elif skip is not None:
                cases.append(skipped(f"{label}: {name or f'case {len(cases) + 1}'}", skip))
            else:
                outcome: Literal["passed", "failed"] = "failed" if failed else "passed"
                cases.append(Case(f"{label}: {name}", outcome, "\n".join(notes)))
            notes = []
        elif line.startswith("#") and cases and cases[-1].outcome == "failed":
            cases[-1].detail += f"\n{line}"
        else:
            notes.append(line)
    explained = any(case.outcome == "failed" for case in cases) and (run.status or 0) > 0
    if len(cases) != planned or (run.status != 0 and not explained):
        summary = f"{run.describe()} after {len(cases)} of {planned or '?'} cases"
        cases.append(Case(label, "failed", "\n".join([summary, *notes])))
    return cases


def parse_guest(machine: str, labels: list[str], run: Run) -> list[Case]:
    """The boot itself is one more case, which a kernel warning or a leak fails."""
    *finished, rest = END_OF_PROGRAM.split(run.output)
    cases = []
    for label, output, status in zip(labels, finished[::2], finished[1::2], strict=False):
        cases += parse_tap(f"{label} [{machine}]", Run(int(status), output))
    unfinished = labels[len(finished) // 2 :]
    cases += [Case(f"{label} [{machine}]", "failed", "did not finish") for label in unfinished]
    outcome: Literal["passed", "failed"] = "passed" if run.status == 0 else "failed"
    return [*cases, Case(f"the kernel stays healthy [{machine}]", outcome, rest)]


def parse_junit(report: Path) -> list[Case]:
    cases = []
    for element in ElementTree.parse(report).iter("testcase"):
        name = f"{element.get('classname')}: {element.get('name')}"
        problems = element.findall("failure") + element.findall("error")
        if problems:
            cases.append(Case(name, "failed", "\n".join(p.text or "" for p in problems)))
        elif (skip := element.find("skipped")) is not None:
            whole_file = skip.get("message") == "collection skipped"
            cases.append(skipped(name, (skip.text if whole_file else skip.get("message")) or ""))
        else:
            cases.append(Case(name, "passed"))
    return cases


@dataclass
class Runner:
    build: Path
    scratch: Path
    timeout: float

    def run(self, command: list[str], **variables: str) -> Run:
        environment = {k: v for k, v in os.environ.items() if not k.startswith(("MAKE", "MFLAGS"))}
        environment |= {"BUILD": str(self.build), "TMPDIR": str(self.scratch), **variables}
        # A pipe could be held open by a child that outlives the program.
        with tempfile.TemporaryFile("w+", errors="replace", dir=self.scratch) as output:
            try:
                status = subprocess.call(
                    command,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    timeout=self.timeout,
                )
            except subprocess.TimeoutExpired:
                status = None
            except OSError as error:
                return Run(127, str(error))
            output.seek(0)
            return Run(status, output.read())

    def label(self, program: str) -> str:
        path = str(Path(program).resolve())
        return path.removeprefix(f"{self.build}/").removeprefix(f"{TOOLS.parent}/")

    def run_once(self, program: str) -> list[Case]:
        return parse_tap(self.label(program), self.run([program], CMOCKA_MESSAGE_OUTPUT="TAP"))

    def run_on_isa(self, program: str, isa: str, probe: str) -> list[Case]:
        label = f"{self.label(program)} [{isa}]"
        answer = self.run([probe], LT_CPU_ISA=isa)
        if answer.status == SKIP_STATUS:
            return [skipped(label, answer.output.strip())]
        return parse_tap(label, self.run([program], CMOCKA_MESSAGE_OUTPUT="TAP", LT_CPU_ISA=isa))

    def run_on_device(self, program: str, where: str, **variables: str) -> list[Case]:
        label = f"{self.label(program)} [{where}]"
        run = self.run([program], CMOCKA_MESSAGE_OUTPUT="TAP", **variables)
        cases = parse_tap(label, run)
        if complaints := vulkan_checks.complaints(run.output):
            cases.append(Case(f"{label}: validation", "failed", "\n".join(complaints[:10])))
        return cases

    def run_on_gpu(self, program: str, gpu: str, share: str, stand_in: str | None) -> list[Case]:
        variables = {"LT_DEVICE": gpu, "TEST_SHARE": share} | vulkan_checks.validated()
        if not stand_in:
            return self.run_on_device(program, gpu, **variables)
        if not Path(stand_in).exists():
            label = f"{self.label(program)} [CUDA stand-in]"
            return [skipped(label, "missing package libtcc-dev")]
        variables["LD_LIBRARY_PATH"] = str(Path(stand_in).resolve().parent)
        variables["LT_CACHE_DIR"] = str(self.build / "stand-in/cache")
        return self.run_on_device(program, "CUDA stand-in", **variables)

    def run_on_lavapipe(self, program: str, through_shim: bool) -> list[Case]:
        where = "lavapipe as a discrete GPU" if through_shim else "lavapipe"
        if reason := vulkan_checks.missing(self.build):
            return [skipped(f"{self.label(program)} [{where}]", reason)]
        shim = {"LD_LIBRARY_PATH": str(self.build / "vulkan-shim")} if through_shim else {}
        return self.run_on_device(program, where, **vulkan_checks.on_lavapipe(), **shim)

    def run_on_arm(self, program: str, isa: str) -> list[Case]:
        label = f"{self.label(program)} [{isa}]"
        root = self.run([f"{TOOLS}/arm_root.sh"])
        said = root.output.splitlines()[-1]
        if root.status == SKIP_STATUS:
            return [skipped(label, said)]
        variables = {"LT_CPU_ISA": isa, "TEST_EMULATED": "1", "CMOCKA_MESSAGE_OUTPUT": "TAP"}
        return parse_tap(label, self.run(["qemu-aarch64", "-L", said, program], **variables))

    def run_in_guest(self, kernel: str, options: list[str], programs: list[str]) -> list[Case]:
        machine = " ".join([kernel, *options])
        labels = [self.label(program) for program in programs]
        run = self.run([f"{TOOLS}/vm/prepare.sh", kernel])
        if run.status == 0:
            # The rig must time out first, or QEMU would outlive it.
            rig = [f"{TOOLS}/vm.sh", f"--build={self.build}", f"--timeout={self.timeout * 0.8:.0f}"]
            job = [f"{TOOLS}/vm/run_programs.sh", *map(os.path.abspath, programs)]
            run = self.run([*rig, f"--kernel={kernel}", *options, "--", *job])
        if run.status == SKIP_STATUS:
            reason = run.output.splitlines()[-1]
            return [skipped(f"{label} [{machine}]", reason) for label in labels]
        return parse_guest(machine, labels, run)

    def run_pytest(self, paths: list[str], **variables: str) -> list[Case]:
        if not importlib.util.find_spec("pytest"):
            return [skipped(path, "missing package python3-pytest") for path in paths]
        report = Path(tempfile.mkdtemp(dir=self.scratch), "pytest.xml")
        options = ["-p", "no:cacheprovider", "--tb=short", "--continue-on-collection-errors"]
        command = [sys.executable, "-B", "-m", "pytest", *options, f"--junitxml={report}", *paths]
        run = self.run(command, **variables)
        cases = parse_junit(report) if report.exists() else []
        if run.status != 0 and not any(case.outcome == "failed" for case in cases):
            cases.append(Case("pytest", "failed", f"{run.describe()}\n{run.output}"))
        return cases

    def run_server_tests(self, program: str) -> list[Case]:
        folder = str(TOOLS.parent / "tests/server")
        cases = self.run_pytest([folder], TENSOR_SERVER=str(Path(program).resolve()))
        return [replace(case, name=f"{case.name} [{self.label(program)}]") for case in cases]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="given to the tests as $BUILD")
    parser.add_argument("--once", nargs="*", default=[], help="programs to run once")
    parser.add_argument("--each-isa", nargs="*", default=[], help="programs to run for each set")
    parser.add_argument("--isas", nargs="*", default=[], help="the values of $LT_CPU_ISA")
    parser.add_argument("--with-dot", nargs="*", default=[], help="names to run with +dot too")
    parser.add_argument("--isa-probe", help=f"exits with {SKIP_STATUS} if a set cannot run")
    parser.add_argument("--on-gpu", nargs="*", default=[], help="programs to run on a GPU")
    parser.add_argument("--gpu", default="cuda:0", help="its name")
    parser.add_argument("--shares", type=int, default=1, help="processes for each of those")
    parser.add_argument("--stand-in", help="the library that stands in for the GPU's driver")
    parser.add_argument("--on-lavapipe", nargs="*", default=[], help="programs to run on lavapipe")
    parser.add_argument("--on-shim", nargs="*", default=[], help="the same, through the test shim")
    parser.add_argument("--on-arm", nargs="*", default=[], help="programs to run in qemu-user")
    parser.add_argument("--pytest", nargs="*", default=[], help="paths for pytest")
    parser.add_argument("--servers", nargs="*", default=[], help="builds to run tests/server on")
    parser.add_argument("--in-guest", nargs="*", default=[], help="programs to run in QEMU")
    parser.add_argument("--kernels", nargs="*", default=[], help="the kernels to boot for them")
    parser.add_argument("--timeout", type=float, default=900, help="seconds for each program")
    return parser.parse_args()


def boots(kernel: str, programs: list[str], is_first: bool) -> list[tuple[list[str], list[str]]]:
    """The rig's options and the programs, for each time that the kernel must boot."""
    without_iommu = [program for program in programs if Path(program).stem.endswith("_no_iommu")]
    movable = [program for program in programs if program.endswith("_movable")]
    others = [program for program in programs if program not in without_iommu + movable]
    kunit = [f"{TOOLS}/vm/kunit.sh"] if kernel == "debug" else []
    # Placement is the library's business, so one kernel is enough for the second shape of machine.
    numa = [program for program in others if is_first and not kunit and program.endswith("_numa")]
    plan = [
        ([], kunit + others),
        (["--no-iommu"], without_iommu),
        (["--four-nodes"], numa),
        (["--movable"], movable),
    ]
    return [boot for boot in plan if boot[1]]


def by_folder(paths: list[str]) -> list[list[str]]:
    """A folder's tests share fixtures, and so a process. Whole folders, the longest, go first."""
    groups: dict[Path, list[str]] = {}
    for path in sorted(paths, key=os.path.isfile):
        folder = Path(path) if Path(path).is_dir() else Path(path).parent
        groups.setdefault(folder, []).append(path)
    return list(groups.values())


def with_dots(program: str, isas: list[str], names: list[str]) -> list[str]:
    """The sets to run a program on: with their dot products too, if it is among `names`."""
    uses_dots = Path(program).name in names
    return isas + [f"{isa}+dot" for isa in isas if uses_dots and isa != "generic"]


def list_jobs(runner: Runner, arguments: argparse.Namespace) -> list[Job]:
    """The long jobs come first, so that the short ones fill the end."""
    jobs: list[Job] = []
    jobs += [
        partial(runner.run_in_guest, kernel, options, programs)
        for kernel in arguments.kernels
        for options, programs in boots(kernel, arguments.in_guest, kernel == arguments.kernels[0])
    ]
    jobs += [partial(runner.run_pytest, paths) for paths in by_folder(arguments.pytest)]
    jobs += [partial(runner.run_server_tests, program) for program in arguments.servers]
    jobs += [
        partial(
            runner.run_on_gpu, program, arguments.gpu, f"{i}/{arguments.shares}", arguments.stand_in
        )
        for program in arguments.on_gpu
        for i in range(arguments.shares)
    ]
    jobs += [partial(runner.run_on_lavapipe, one, False) for one in arguments.on_lavapipe]
    jobs += [partial(runner.run_on_lavapipe, one, True) for one in arguments.on_shim]
    jobs += [
        partial(runner.run_on_arm, program, isa)
        for program in arguments.on_arm
        for isa in with_dots(program, ["neon"], arguments.with_dot)
    ]
    jobs += [partial(runner.run_once, program) for program in arguments.once]
    jobs += [
        partial(runner.run_on_isa, program, isa, arguments.isa_probe)
        for program in arguments.each_isa
        for isa in with_dots(program, arguments.isas, arguments.with_dot)
    ]
    return jobs


def run_all(jobs: list[Job]) -> list[Case]:
    cores = len(os.sched_getaffinity(0))
    slots, executor = JobSlots(cores), ThreadPoolExecutor(cores)
    cases = []

    def run_in_slot(job: Job) -> list[Case]:
        with slots.one():
            return job()

    try:
        for case in chain.from_iterable(executor.map(run_in_slot, jobs)):
            cases.append(case)
            if case.outcome == "failed":
                print(f"FAILED {case.name}\n{case.detail.strip()}\n", flush=True)
    finally:
        executor.shutdown(cancel_futures=True)
    return cases


def print_skips(cases: list[Case]) -> None:
    names_by_reason: dict[str, list[str]] = {}
    for case in cases:
        if case.outcome == "skipped":
            names_by_reason.setdefault(case.detail, []).append(case.name)
    for reason, names in names_by_reason.items():
        others = f" and {len(names) - 1} more" if len(names) > 1 else ""
        print(f"SKIPPED {names[0]}{others}: {reason}")


def main() -> int:
    arguments = parse_arguments()
    build = arguments.build.resolve()
    with tempfile.TemporaryDirectory(prefix="tmp-", dir=build) as scratch:
        cases = run_all(list_jobs(Runner(build, Path(scratch), arguments.timeout), arguments))
    print_skips(cases)
    counts = Counter(case.outcome for case in cases)
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return 1 if counts["failed"] or not cases else 0


if __name__ == "__main__":
    sys.exit(main())
