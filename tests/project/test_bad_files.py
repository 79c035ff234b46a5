"""A file that fails, hangs or runs away costs only itself."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from project.samples import TOO_WIDE, nvcc, wait_until, write

from launchfit.commands.check import gather
from launchfit.errors import LaunchfitError
from launchfit.jobs import process
from launchfit.jobs.process import Children


def host_compiler(here, on_source):
    """g++, but for what it does on one source file."""
    script = f'#!/bin/sh\ncase "$*" in *" {here}/odd.cu"*) {on_source};; esac\nexec g++ "$@"\n'
    write(here, {"bin/g++-odd": script, "odd.cu": "", "good.cu": TOO_WIDE})
    (here / "bin/g++-odd").chmod(0o755)
    return "--", "-ccbin", here / "bin/g++-odd"


def test_the_rest_goes_on(here, check):
    flags = host_compiler(here, "kill -KILL $$")
    write(here, {"broken.cu": "#error no such thing\n"})
    done = check("broken.cu", "odd.cu", "good.cu", "-t", "sm_90", *flags)
    said = {each["file"]: each["message"] for each in done.report["problems"]}
    assert (done.status, done.found) == (2, [("exceeds-bound", "good.cu", 2)])
    assert "no such thing" in said["broken.cu"] and "out of memory" in said["odd.cu"]


def test_a_fault_of_launchfits_own_is_one_files_problem(here, check, monkeypatch):
    write(here, {"a.cu": ""})
    for name in ("host_ir", "compile_file"):
        monkeypatch.setattr(gather, name, lambda *arguments, **keywords: 1 / 0)
    done = check("a.cu", "-t", "sm_90")
    assert done.status == 2 and "a.cu: launchfit failed on it, which is a bug: ZeroDivisionError" in done.err


def test_a_name_that_is_not_utf8(here, check):
    done = check(os.fsdecode(b"caf\xe9.cu"))
    assert done.status == 2 and "is not UTF-8" in done.err


def is_running(pid):
    status = Path(f"/proc/{pid}/stat")
    try:
        return status.read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def test_a_hang_ends_at_the_time_limit_with_all_its_processes(here):
    with pytest.raises(LaunchfitError, match="sh ran past the time limit of 1 s"):
        Children(1).run(["sh", "-c", "sleep 600 & echo $! > pid; wait"], here, {}, b"")
    wait_until(lambda: not is_running(int((here / "pid").read_text())))


def test_memory_and_output_are_limited(monkeypatch):
    monkeypatch.setattr(process, "_SHARE_OF_MEMORY", 0.01)
    monkeypatch.setattr(process, "_LARGEST_OUTPUT", 1 << 20)
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with pytest.raises(LaunchfitError, match="out of memory"):
        Children().run([sys.executable, "-c", f"input(); bytes({total // 20})"], None, {}, b"\n")
    with pytest.raises(LaunchfitError, match="more than the limit of 1 MiB"):
        Children().run(["sh", "-c", "read go; head -c 9000000 /dev/zero"], None, {}, b"\n")


def test_source_that_speaks_of_memory_is_an_ordinary_error():
    quoted = 'a.cu(3): error: expected a ";"\n    puts("out of memory")\n'
    assert Children().run(["sh", "-c", "cat >&2; exit 1"], None, {}, quoted.encode()).errors == quoted


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_cancelled_run_leaves_no_compiler_and_resumes(here, check, compiled, monkeypatch, number):
    # Every file is preprocessed for the first target before any is compiled.
    hang = "[ -e pid ] || { echo $$ > new; mv new pid; exec sleep 600; }"
    flags = host_compiler(here, f'case "$*" in *__CUDA_ARCH__=800*) {hang};; esac')
    write(here, {"odd.cu": "__global__ void odd(int* x) { *x = 1; }\n"})
    monkeypatch.setenv("LAUNCHFIT_CACHE", str(here / "cache"))
    words = ["good.cu", "odd.cu", "-t", "sm_90,sm_80", "-j1", "--compiler", nvcc(), *flags]
    with subprocess.Popen(
        [sys.executable, "-m", "launchfit", "check", *words],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as run:
        try:
            wait_until((here / "pid").exists)
        finally:
            run.send_signal(number)
        report, errors = run.communicate()
        assert b"error[exceeds-bound]" in report and b"not analysed: odd.cu" in report
        assert errors.endswith(b"launchfit: interrupted\n") and run.returncode == 130
    assert not is_running(int((here / "pid").read_text()))

    assert check(*words).found == [("exceeds-bound", "good.cu", 2)]
    assert compiled and not any(b"good.cu" in data for data in compiled)
