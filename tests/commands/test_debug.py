"""`--debug`, and what a crash tells the user."""

import re
import subprocess
import sys

from project.samples import TOO_WIDE

CRASHING = """
import sys
from launchfit.cli import main, targets
def deep(args): return 1 / 0
targets.run = lambda args: deep(args)
sys.exit(main())
"""


def run(*words, **options):
    return subprocess.run([sys.executable, *words], capture_output=True, text=True, **options)


def test_each_tool_is_logged_with_its_time_and_the_report_stays_the_same(tmp_path, monkeypatch):
    monkeypatch.setenv("LAUNCHFIT_CACHE", str(tmp_path / "cache"))
    (tmp_path / "k.cu").write_text(TOO_WIDE)
    check = ("check", "k.cu", "-t", "sm_90")
    logged = run("-m", "launchfit", "--debug", *check, cwd=tmp_path)
    assert re.search(r"debug: running \S*ptxas .*sm_90", logged.stderr)
    assert re.search(r"debug: ptxas took \d+\.\d\d s", logged.stderr)
    plain = run("-m", "launchfit", *check, cwd=tmp_path)
    assert (plain.returncode, plain.stdout) == (1, logged.stdout) and "debug:" not in plain.stderr


def test_a_crash_names_the_option_that_keeps_its_traceback():
    plain, logged = run("-c", CRASHING, "targets"), run("-c", CRASHING, "targets", "--debug")
    assert plain.returncode == logged.returncode == 2
    assert (
        "ZeroDivisionError" in plain.stderr and "--debug" in plain.stderr and "Traceback" not in plain.stderr
    )
    assert "Traceback" in logged.stderr and "in deep" in logged.stderr and "in <lambda>" in logged.stderr
