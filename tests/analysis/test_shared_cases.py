"""Everyday C++ that has misled an analysis, against what it does when it runs.

A .cases file is a header, then cases that each start with `## name`. In a case, K is its kernel, F(int n) its
entry and `$` a suffix that makes a name unique. What follows `--other` goes in a second, plain file.
`## name assumes A` excuses a proof that lists the assumption A. The cases are model-written.
"""

import re
from collections import defaultdict
from math import inf
from pathlib import Path

import pytest
from analysis import oracle

from launchfit.commands.check.plan import Inputs
from launchfit.commands.check.request import CheckRequest
from launchfit.commands.check.run import run_check
from launchfit.commands.check.sources import gather_sources
from launchfit.evidence.source.host import program

INPUTS = (1, 2, 3, 7, 100, 256, 1000, 1025, 5000, 14000, 40000, 70000, 20000000)
STATIC_16K = "__shared__ volatile char s[16384]; s[threadIdx.x] = s[blockIdx.x];"
LEAST_DECIDED = {
    "arithmetic": 78,
    "idioms": 46,
    "state": 39,
    "containers": 15,
    "dispatch": 16,
    "library": 11,
    "program": 18,
    "runtime": 13,
    "sizing": 16,
}


def lay_out(text, folder):
    """Writes the program, and returns each case's allowed assumptions."""
    head, *cases = re.split(r"^## ", text, flags=re.MULTILINE)
    first = [head, "__global__ void writer(int* p, int v) { *p = v; }\n"]
    other, allowed = [head, "#include <cuda_runtime.h>\n"], {}
    for case in cases:
        title, _, body = case.partition("\n")
        name, *rest = title.split()
        allowed[name] = set(rest[1:])
        body = re.sub(r"\bF\b", f"f_{name}", re.sub(r"\bK\b", f"k_{name}_k", body)).replace("$", f"_{name}")
        here, _, there = body.partition("--other")
        if "__global__" not in here:
            here = f"__global__ void k_{name}_k() {{{STATIC_16K if 'st16' in name else ''}}}\n{here}"
        first.append(here)
        other.append(there)
    (folder / "first.cu").write_text("".join(first))
    (folder / "other.cpp").write_text("".join(other))
    return allowed


def case_of(kernel):
    found = re.search(r"k_(\w+?)_k", kernel or "")
    return found and found[1]


@pytest.mark.long
@pytest.mark.parametrize("name", LEAST_DECIDED)
def test_no_verdict_is_wrong_and_most_cases_are_decided(name, tmp_path, runtime, monkeypatch):
    allowed = lay_out((Path(__file__).parent / "cases" / f"{name}.cases").read_text(), tmp_path)
    modules = []

    def analysed(runner, file, ir, table, question, real=program.analysed):
        store = runner.store
        modules[:] = (store.load(ir), *(store.load(key) for each, key in table.keys.items() if each != file))
        return real(runner, file, ir, table, question)

    monkeypatch.setattr(program, "analysed", analysed)
    listed = gather_sources([str(tmp_path / "first.cu"), str(tmp_path / "other.cpp")], None, ("-std=c++20",))
    checked = run_check(CheckRequest(Inputs(sources=listed.found, host_files=listed.host, targets=["sm_90"])))
    assert checked.report.problems == ()
    (tmp_path / "other.ll").write_bytes(modules[1])
    oracle.build(tmp_path, modules[0], "other.ll", runtime)
    runs = [(f"_Z{len(case) + 2}f_{case}i", n, 0, 1) for case in allowed for n in INPUTS]
    seen = [each for each in oracle.run(tmp_path, runs)[0] if case_of(each.kernel)]
    failing = {case_of(each.kernel) for each in seen if each.broken != "ok"}

    launches, levels = defaultdict(list), defaultdict(set)
    for launch in checked.report.launches:
        launches[case_of(launch.kernel)].append(launch)
    for finding in checked.report.findings:
        levels[case_of(finding.kernel)].add(finding.severity)
    safe = {case for case in allowed if all(each.outcome == "safe" for each in launches[case])}
    excused = {case for case in safe if any(allowed[case] & {*each.assumptions} for each in launches[case])}
    assert failing & safe <= excused
    assert {case for case in allowed if "error" in levels[case]} <= failing
    told = {
        case for case in failing if levels[case] - {"note"} or any(each.conditions for each in launches[case])
    }
    assert len(safe | told) >= LEAST_DECIDED[name]

    # A launch works at each limit on `n`, and fails at the next odd or even number.
    limits = {
        case: min(most)
        for case in allowed
        if len(launches[case]) == 1
        and (most := [each.most for each in launches[case][0].conditions if each.input == "n" and each.most])
    }
    runs = [
        (f"_Z{len(case) + 2}f_{case}i", most + step, 0, 1)
        for case, most in limits.items()
        for step in (0, 1, 2)
    ]
    broken = {
        each.run for each in oracle.run(tmp_path, runs)[0] if case_of(each.kernel) and each.broken != "ok"
    }
    wrong = [
        case for at, case in enumerate(limits) if 3 * at in broken or not {3 * at + 1, 3 * at + 2} & broken
    ]
    assert wrong == []

    # With the second file unread, and with it read, each launch lies within what was found. Beyond a limit
    # a size may have wrapped, and there the launch must fail.
    seen = [
        each
        for each in seen
        if each.broken == "ok" or INPUTS[each.run % len(INPUTS)] <= limits.get(case_of(each.kernel), inf)
    ]
    for code in (oracle.analyse(modules[:1]), checked.compilations[0].host):
        found = defaultdict(list)
        for site in code.sites:
            found[site.kernel] += site.sizes.values()
        outside = {
            case_of(each.kernel)
            for each in seen
            if not any(oracle.covers(sizes, each) for sizes in found[each.kernel])
        }
        assert {case for case in outside if not allowed[case]} <= {"gridXOverflowInt"}  # n * n overflows
