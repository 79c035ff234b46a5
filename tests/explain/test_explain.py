"""`launchfit explain` on pasted errors."""

import csv
import io
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from targets.toolkit import CUDA, newest_ptx

from launchfit import rules
from launchfit.cli import COMMANDS, main
from launchfit.explain.diagnose import diagnose, render
from launchfit.explain.message import Message

HERE = Path(__file__).parent
ENTRIES = re.findall(r"^=== (.*)\n# (.*)\n((?s:.*?))(?=^===|\Z)", (HERE / "messages.txt").read_text(), re.M)


def causes(text):
    return [cause.rule for diagnosis in diagnose(Message(text)) for cause in diagnosis.causes]


@pytest.mark.parametrize(("expected", "source", "text"), ENTRIES, ids=[entry[1] for entry in ENTRIES])
def test_real_messages(expected, source, text, capsys, monkeypatch):
    rule, *phrases = expected.split(" | ")
    assert (causes(text)[0] or "-") == rule
    assert set(causes(text)) <= {None, *rules.all_rules()}
    assert main(["explain", text]) == 0
    said = capsys.readouterr().out
    for phrase in phrases:
        assert phrase in " ".join(said.split())
    commands = [shlex.split(line, comments=True) for line in said.partition("Next:\n")[2].splitlines()]
    assert commands and all(words[1] in COMMANDS for words in commands)
    as_saved = "\x1b[31m" + text.replace("\n", "\r\n")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(as_saved.encode("utf-16"))))
    assert (main(["explain", "-"]), capsys.readouterr().out) == (0, said)


def test_what_a_real_gpu_said_has_its_cause():
    by_case = {
        "registers": "registers",
        "bound": "exceeds-bound",
        "block": "block-dims",
        "grid": "grid-dims",
        "opt-in": "shared-memory",
        "cluster size": "grid-dims",
    }
    with (HERE.parent / "data/hardware/h100-refusals.csv").open() as file:
        rows = [row for row in csv.reader(file) if row[0] in by_case and "cudaSuccess" not in row[-3]]
    assert {row[0] for row in rows} == by_case.keys()
    for case, *_, driver, runtime, words, _ in (row for row in rows if row[8] != "1025x1x1"):
        for text in (driver, runtime, words):
            assert by_case[case] in causes(text), (case, text)


@pytest.mark.parametrize(
    ("header", "body", "rule", "phrase"),
    [
        ("", ".shared .b8 s[50000]; st.volatile.shared.u8 [s], 1;", "shared-memory", "50,000"),
        ("", "wgmma.fence.sync.aligned;", "unsupported-instruction", "wgmma is only on sm_90a"),
        (".maxntid 1024 .minnctapersm 8", "", "bound-ignored", "discards"),
    ],
)
def test_what_ptxas_says(tmp_path, header, body, rule, phrase):
    (tmp_path / "a.ptx").write_text(
        f".version {newest_ptx()}\n.target sm_120\n.address_size 64\n.entry k() {header} {{ {body} ret; }}"
    )
    command = [CUDA / "bin/ptxas", "-arch=sm_120", "a.ptx"]
    message = Message(subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr)
    [diagnosis] = diagnose(message)
    assert diagnosis.causes[0].rule == rule and phrase in render(diagnosis, message)


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("cuda runtime error (9) at a.cu:3", "grid-dims"),
        ("CUDA error 209 at line 701", "no-image"),
        ("701", "registers"),
        ("out of resource: triton_tem_fused_0 Required: 114688 Hardware limit:101376", "shared-memory"),
        ("ValueError: type fp8e4nv not supported in this architecture.", "unsupported-instruction"),
        ("HSA_STATUS_ERROR_INVALID_ISA", "no-image"),
        ("CUDA error: CUBLAS_STATUS_ARCH_MISMATCH", "no-image"),
        ("CUDA error: an illegal instruction was encountered", "trap"),
        ("too many blocks in cooperative launch", "cooperative-grid"),
        ("HIP error: unspecified launch failure", "exceeds-bound"),
        ("cudaMemcpyAsync(a, b, n) returned invalid argument", None),
        (
            "cudaFuncSetAttribute(k, cudaFuncAttributeMaxDynamicSharedMemorySize): invalid argument",
            "shared-memory",
        ),
        ("open: Invalid argument" + " and so on" * 50 + " CUDA error: invalid argument", "shared-memory"),
    ],
)
def test_other_spellings(text, rule):
    assert causes(text)[0] == rule


@pytest.mark.parametrize(
    "text",
    [
        'File "/x/torch/cuda/a.py", line 9, in save OSError: [Errno 22] Invalid argument',
        "mount: invalid argument",
        "CUDA error 98765",
        "ptxas info : 0 bytes stack frame, 0 bytes spill stores",
        "",
    ],
)
def test_anything_else_is_not_known(text, capsys):
    assert main(["explain", text]) == 2
    said = capsys.readouterr()
    assert (said.out, "not known" in said.err) == ("", True)


def test_a_pipe_needs_no_dash_and_has_a_limit():
    def run(data):
        return subprocess.run([sys.executable, "-m", "launchfit", "explain"], input=data, capture_output=True)

    assert b"[registers]" in run(b"\xfd too many resources requested for launch").stdout
    too_long = run(b"x" * (2 << 20))
    assert (too_long.returncode, b"limit of 1 MiB" in too_long.stderr) == (2, True)


@given(st.sampled_from(ENTRIES), st.integers(0, 400), st.integers(0, 20), st.text(max_size=8))
def test_a_damaged_message_never_crashes_or_acts_on_the_terminal(entry, at, cut, added):
    message = Message(entry[2][:at] + added + entry[2][at + cut :])
    for diagnosis in diagnose(message):
        assert render(diagnosis, message).replace("\n", "").isprintable()
