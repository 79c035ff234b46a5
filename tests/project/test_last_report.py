"""A check of what has not changed repeats its report, and any change is noticed."""

import pytest
from project.samples import write

import launchfit
from launchfit.commands.check import run

FILES = {
    "k.cu": """#include "threads.h"
        int rows();
        __global__ void k(int* x) { *x = 1; }
        __global__ void open(int* x) { *x = 1; }
        void run(int* x, int n) {
          k<<<dim3(1, rows()), THREADS>>>(x);
          open<<<1, n>>>(x);
        }""",
    "second/threads.h": "#ifndef THREADS\n#define THREADS 2048\n#endif\n",
    "rows.cpp": "int rows() { return 1; }",
}
OPTIONS = ("k.cu", "rows.cpp", "-t", "sm_90")
FLAGS = ("--", "-Ifirst", "-Isecond")


@pytest.fixture
def judged(here, monkeypatch):
    """Has an entry for each check that was worked out."""
    runs, gather = [], run.gather
    monkeypatch.setattr(run, "gather", lambda *arguments: runs.append(1) or gather(*arguments))
    write(here, FILES)
    return runs


def test_the_report_is_repeated_whole(check, judged):
    assert check(*OPTIONS, *FLAGS).report == check(*OPTIONS, *FLAGS).report
    assert len(judged) == 1
    first, second = (launchfit.check("k.cu", "sm_90", ["-Isecond"]) for _ in range(2))
    assert first == second
    assert first.findings
    assert len(judged) == 2


@pytest.mark.parametrize(
    ("files", "options", "flags"),
    [
        ({"second/threads.h": "#define THREADS 32\n"}, (), ()),
        ({"first/threads.h": "#define THREADS 32\n"}, (), ()),
        ({"rows.cpp": "int rows() { return 70000; }"}, (), ()),
        ({"k.cu": FILES["k.cu"].replace("S>>>(x);", "S>>>(x); // launchfit: ignore[block-dims]")}, (), ()),
        ({"launchfit.toml": '[rules]\nblock-dims = "note"\n'}, (), ()),
        ({}, ("--block", "open=4096"), ()),
        ({}, ("-t", "sm_80"), ()),
        ({}, (), ("-DTHREADS=32",)),
    ],
    ids=["header", "earlier header", "plain file", "comment", "settings", "option", "target", "flag"],
)
def test_a_change_is_noticed(here, check, judged, files, options, flags):
    before = check(*OPTIONS, *FLAGS).report
    write(here, files)
    assert check(*OPTIONS, *options, *FLAGS, *flags).report["findings"] != before["findings"]


def test_the_order_of_patterns_counts(check, judged):
    narrow, wide = ("--block", "op*=32"), ("--block", "*en=4096")
    assert check(*OPTIONS, *narrow, *wide, *FLAGS).found != check(*OPTIONS, *wide, *narrow, *FLAGS).found


def test_a_report_with_a_problem_is_not_kept(here, check, judged):
    write(here, {"rows.cpp": "int rows() { return }"})
    assert [check(*OPTIONS, *FLAGS).status for _ in range(2)] == [2, 2]
    assert len(judged) == 2
