"""Dry runs of programs that need only the standard library. tests/toolchains uses real compilers."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import jsonschema
import pytest

import launchfit
from launchfit.cli import main
from launchfit.evidence.sandbox.command import Sandboxed
from launchfit.report.schema import SHIPPED

REPORTS_A_LAUNCH = """
from _launchfit_guest import journal, stack
from _launchfit_guest.protocol import Launched
def launch(smem, configuration="", grid=4, **more):
    journal.write(Launched("Triton", "mix", None, stack.calls()[1:], configuration, "", (128, 1, 1),
                           (grid, 1, 1), smem, smem, **more))
"""


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text, name="my program.py"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
        return [sys.executable, name]

    return write


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "name the command to run after --"),
        (["--", "no-such-program"], "no-such-program does not exist"),
        (["-t", "rtx9999", "--", sys.executable], "unknown target"),
        (["-t", "h100", "--", sys.executable, "-c", "pass"], "launched no kernel: it asked for no GPU"),
        (["-t", "h100", "--", sys.executable, "-c", "print('gone'); exit(3)"], "status 3, so later launches"),
        (["-t", "h100", "--", sys.executable, "-c", "import os; os.kill(os.getpid(), 9)"], "signal (Killed)"),
    ],
)
def test_what_cannot_be_checked_is_never_a_pass(words, message, capsys):
    assert main(["dry-run", *words]) == 2
    assert message in capsys.readouterr().err


def test_a_command_is_not_one_string():
    with pytest.raises(launchfit.LaunchfitError, match="a list of words"):
        launchfit.dry_run("python train.py")


def test_an_exception_is_told_once_with_what_was_seen_before_it(program):
    command = program(REPORTS_A_LAUNCH + "launch(0)\n{}['depth']\n")
    report = launchfit.dry_run(command, targets="h100,mi300x", jobs=2)
    [problem] = report.problems
    assert problem.file == "my program.py" and problem.message.startswith(
        "on sm_90, gfx942, the program stopped"
    )
    assert problem.message.endswith("KeyError: 'depth'") and report.summary.safe == 1


def test_a_child_that_dies_is_told_though_its_parent_goes_on(program):
    text = "import subprocess, sys\nsubprocess.run([sys.executable, '-c', '1 / 0'])\nlaunch(0)\n"
    [problem] = launchfit.dry_run(program(REPORTS_A_LAUNCH + text), targets="h100").problems
    assert "ZeroDivisionError" in problem.message


def test_a_triton_that_is_too_old_is_skipped_only_in_a_group(program):
    program("__version__ = '2.3.1'", "triton/__init__.py")
    report = launchfit.dry_run(program("import triton"), targets="h100,cdna3")
    assert report.targets == ("sm_90",) and "gfx942 was skipped" in report.notices[0]
    assert "Triton 2.3.1 is too old" in report.problems[0].message


def test_the_user_s_own_sitecustomize_still_runs(program, monkeypatch, tmp_path):
    program("import sys; sys.customised = True", "site/sitecustomize.py")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    command = program(REPORTS_A_LAUNCH + "import sys\nassert sys.customised\nlaunch(0)\n")
    assert not launchfit.dry_run(command, targets="h100").problems


@pytest.mark.parametrize(("name", "product"), [("h20", "NVIDIA H20"), ("4090", "NVIDIA GeForce RTX 4090")])
def test_the_product_that_was_named_is_the_one_stood_in_for(program, name, product):
    assert list(launchfit.dry_run(program(""), targets=name).devices.values()) == [product]


def test_every_format_shows_a_fault_and_the_json_fits_the_schema(program, capsys):
    command = program(REPORTS_A_LAUNCH + "launch(131072, 'TILE=128', cure='num_stages=2')\n")
    also = [
        word for name in ("json", "sarif", "markdown", "html") for word in ("--also", f"{name}=out.{name}")
    ]
    assert main(["dry-run", "-t", "h100,rtx5090", *also, "--", *command]) == 1
    assert "help: on sm_120 use num_stages=2" in capsys.readouterr().out
    assert all("mix cannot launch on sm_120" in path.read_text() for path in Path().glob("out.*"))
    report = json.loads(Path("out.json").read_text())
    jsonschema.validate(report, json.loads(SHIPPED.read_text()))
    [launch] = report["launches"]
    assert launch["verdicts"] == {"sm_90": "safe", "sm_120": "fails"}
    assert launch["sizes"]["sm_90"] == {"threads": 128, "grid": [4, 1, 1], "smem": 131072}


def test_a_failure_is_raised_only_where_the_program_would_go_on_from_it(program):
    text = """
import contextlib
def recovery():
    return stack.recovery_from(KeyError())
found = [recovery()]
try:
    found.append(recovery())
except (OSError, LookupError):
    pass
try:
    try:
        found.append(recovery())
    except KeyError:
        raise
except Exception:
    pass
try:
    found.append(recovery())
except OSError:
    pass
else:
    found.append(recovery())
with contextlib.suppress(KeyError):
    found.append(recovery())
assert found == [None, "handler", "catch-all", None, None, "handler"], found
launch(0)
"""
    assert not launchfit.dry_run(program(REPORTS_A_LAUNCH + text), targets="h100").problems


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().split()[2] != "Z"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_nothing_running(program, number):
    command = program(
        REPORTS_A_LAUNCH
        + """
import os, time
if os.fork() == 0:
    os.setsid()
launch(os.getpid())
open(f"{os.getpid()}.pid", "w").close()
time.sleep(600)
"""
    )
    source = str(Path(launchfit.__file__).parents[1])
    run = subprocess.Popen(
        [sys.executable, "-m", "launchfit", "dry-run", "-t", "h100", "--allow-writes=.", "--", *command],
        env={**os.environ, "PYTHONPATH": source},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    while len(pids := [int(path.stem) for path in Path().glob("*.pid")]) < 2 and run.poll() is None:
        time.sleep(0.02)
    run.send_signal(number)
    assert run.wait() == 130
    deadline = time.monotonic() + 30
    while any(map(is_running, pids)) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not any(map(is_running, pids))


SAVES = (
    REPORTS_A_LAUNCH
    + """
import os, pathlib
weights = pathlib.Path("weights.pt")
assert weights.read_text() == "trained"
weights.write_text("zeros"); os.remove("old.txt"); os.mkdir("logs"); pathlib.Path("logs/loss").write_text("0")
assert weights.read_text() == "zeros"
launch(0)
"""
)


def test_each_target_starts_from_the_users_files_and_leaves_them(program, capsys):
    command = program(SAVES)
    program("trained", "weights.pt"), program("kept", "old.txt")
    assert main(["dry-run", "-t", "h100,mi300x", "--also", "json=out.json", "--", *command]) == 0
    assert "writes that were thrown away: 3 (logs/loss, old.txt, weights.pt)" in capsys.readouterr().err
    assert json.loads(Path("out.json").read_text())["discarded_writes"] == 3
    assert sorted(path.name for path in Path().iterdir()) == [
        "my program.py",
        "old.txt",
        "out.json",
        "weights.pt",
    ]
    assert Path("weights.pt").read_text() == "trained"
    assert launchfit.dry_run(command, targets="h100", allow_writes="logs").discarded_writes == 2
    assert (Path("logs/loss").read_text(), Path("weights.pt").read_text()) == ("0", "trained")


def test_where_writes_cannot_be_held_the_command_is_not_run(program):
    """A process can have only one tracer, so a dry run inside the sandbox has none of its own."""
    command = program(REPORTS_A_LAUNCH + "launch(0)\nprint('it ran')\n")

    def traced(name, *options):
        words = [sys.executable, "-m", "launchfit", "dry-run", "-t", "h100", "--show-output", *options, "--"]
        with Path(f"{name}.log").open("wb") as log:
            outer = Sandboxed([*words, *command], dict(os.environ), Path(name).absolute(), [], log)
        outer.wait()
        return outer.outcome().status, Path(f"{name}.log").read_text()

    status, said = traced("refused")
    assert status == 2 and "--allow-writes /" in said and "it ran" not in said
    status, said = traced("allowed", "--allow-writes", "/")
    assert status == 0 and "it ran" in said


def test_a_verdict_is_only_for_a_target_that_makes_the_launch(program):
    text = """
launch(200000 if journal.settings.architecture == "sm_90" else 0, journal.settings.architecture)
launch(300000, "lost", recovery="handler")
"""
    report = launchfit.dry_run(program(REPORTS_A_LAUNCH + text), targets="h100,rtx5090")
    verdicts = {each.configuration: each.verdicts for each in report.launches}
    assert verdicts == {"sm_90": {"sm_90": "safe"}, "sm_120": {"sm_120": "safe"}, "lost": {}}
    assert report.summary.safe == 2


def test_each_named_product_is_run_as_itself(program):
    text = "launch(0, f'{journal.settings.memory >> 30} GiB', journal.settings.sms)\n"
    report = launchfit.dry_run(
        program(REPORTS_A_LAUNCH + text), targets="rtx4060,RTX 4070 Ti SUPER,A100-SXM4-40GB,L2"
    )
    seen = {
        (name, sizes.grid[0], each.configuration)
        for each in report.launches
        for name, sizes in each.sizes.items()
    }
    assert seen >= {("sm_89", 24, "8 GiB"), ("sm_89", 66, "16 GiB"), ("sm_80", 108, "40 GiB")}
    assert any("the SMs and the memory of the L2 are not known" in each for each in report.notices)


A_STOP = "import threading\nthread = threading.Thread(target=lambda: 1 / 0); thread.start(); thread.join()\n"


@pytest.mark.parametrize(
    ("death", "told"),
    [
        ("os.abort()", "the command was ended by a signal (Aborted)"),
        ("os._exit(1)", "the command ended with status 1"),
        (
            "os.fork() or os.kill(os.getpid(), 11); os.wait()",
            "a process of the command was ended by a signal",
        ),
        ("child = os.fork() or signal.pause(); time.sleep(0.2); os.kill(child, 9); os.wait()", None),
        ("exit(1)", None),
    ],
    ids=["a crash", "an abrupt exit", "a child's crash", "a child that is ended", "an exit for the stop"],
)
def test_a_death_is_told_beside_an_earlier_stop(program, death, told):
    command = program(f"import os, signal, time\n{A_STOP}{death}\n")
    stop, *others = launchfit.dry_run(command, targets="h100").problems
    assert "ZeroDivisionError" in stop.message
    assert [told in each.message for each in others] == ([True] if told else [])


@pytest.mark.parametrize("runner", ["unittest", "pytest"])
def test_a_numeric_assertion_of_unittest_does_not_end_its_test(program, runner):
    text = """
import unittest
from _launchfit_guest.uncomputed import Number
class Case(unittest.TestCase):
    def test_outputs(self):
        self.assertTrue(Number(1) < 0.001)
        self.assertAlmostEqual(Number(1), 2)
        launch(300000)
    def test_shapes(self):
        self.assertEqual(1, 2)
        launch(1)
"""
    program(REPORTS_A_LAUNCH + text, "test_it.py")
    report = launchfit.dry_run([sys.executable, "-m", runner, "test_it.py"], targets="h100")
    assert [each.verdicts for each in report.launches] == [{"sm_90": "fails"}]
    assert len(report.problems) == 1


def test_a_test_that_would_exhaust_the_hosts_memory_is_stopped_and_named(program):
    text = """import unittest
class Sizes(unittest.TestCase):
    def test_large(self):
        held = []
        while True:
            held.append(b"x" * 1_000_000)
unittest.main()
"""
    [problem] = launchfit.dry_run(program(text), targets="h100", memory_limit="300MiB").problems
    assert problem.file == "my program.py"
    assert re.search(
        r"Sizes.test_large was stopped at line [56], since it took over 300 MiB", problem.message
    )


def test_no_real_gpu_can_be_opened(program):
    [problem] = launchfit.dry_run(program("open('/dev/nvidiactl')"), targets="h100").problems
    assert "PermissionError" in problem.message
