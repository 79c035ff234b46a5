"""A check of what has not changed repeats its report, and any change is noticed."""

import pytest
from project.samples import write

import launchfit
from launchfit.commands.check import run
from launchfit.evidence.source.compile import preprocess
from launchfit.evidence.source.shortcuts import lookups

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


KERNEL = (
    "__global__ void __launch_bounds__(256) k(float* x) { *x = 1; }\n"
    "void run(float* x) { k<<<1, BLOCK>>>(x); }\n"
)
FITS, FAILS = "#define BLOCK 256\n", "#define BLOCK 512\n"
OPTIONAL = f"#define TEXT(name) #name\n#if __has_include(TEXT(local/sizes))\n{FAILS}#else\n{FITS}#endif\n"


def relink(folder):
    (folder / "src/lib").unlink()
    (folder / "src/lib").symlink_to("../other/include")


@pytest.mark.parametrize(
    ("head", "flags", "change"),
    [
        ('#include "util/config.h"\n', ["-Iinclude"], {"src/util/config.h": FAILS}),
        ('#include "lib/lib.h"\n', [], {"vendor/config.h": FAILS}),
        ('#include "lib/lib.h"\n', [], relink),
        (OPTIONAL, [], {"src/local/sizes": ""}),
        ("", ["-Xcompiler", "@host.rsp"], {"host.rsp": "-DBLOCK=512"}),
    ],
    ids=["a header that hides another", "past a link", "a switched link", "one that is asked for", "options"],
)
def test_whatever_the_preprocessor_looked_at_is_watched(here, check, head, flags, change):
    write(here, {"src/k.cu": head + KERNEL, "src/util/log.h": "", "include/util/config.h": FITS})
    for folder, config in (("vendor", FITS), ("other", FAILS)):
        write(here, {f"{folder}/include/lib.h": '#include "../config.h"\n', f"{folder}/config.h": config})
    write(here, {"host.rsp": "-DBLOCK=256"})
    (here / "src/lib").symlink_to("../vendor/include")
    assert check("src/k.cu", "-t", "sm_90", "--", *flags).status == 0
    change(here) if callable(change) else write(here, change)
    assert check("src/k.cu", "-t", "sm_90", "--", *flags).status == 1


def test_with_nothing_changed_no_preprocessor_runs(check, judged, monkeypatch):
    before = check(*OPTIONS, *FLAGS).report
    monkeypatch.setattr(preprocess, "run", None)
    assert check(*OPTIONS, *FLAGS).report == before


def test_a_preprocessor_that_cannot_be_watched_runs_every_time(here, check, judged, monkeypatch):
    monkeypatch.setattr(lookups, "_library", lambda: None)
    assert check(*OPTIONS, *FLAGS).status == 1
    write(here, {"first/threads.h": "#define THREADS 32\n"})
    assert check(*OPTIONS, *FLAGS).status == 0


def test_a_damaged_cache_costs_no_run(here, check, judged, monkeypatch):
    monkeypatch.setenv("LAUNCHFIT_CACHE", str(here / "cache"))
    before = check(*OPTIONS, *FLAGS).report
    entries = sorted(here.glob("cache/v1/??/*"))
    contents = [path.read_bytes() for path in entries]
    for at, (path, data) in enumerate(zip(entries, contents, strict=True)):
        path.write_bytes(
            [data[: len(data) // 2], data, data[:20] + bytes([data[20] ^ 1]) + data[21:], contents[at - 1]][
                at % 4
            ]
        )
    assert check(*OPTIONS, "--full", *FLAGS).report["findings"] == before["findings"]
