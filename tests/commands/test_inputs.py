"""Limits on inputs, assumptions and explanations, from the command line."""

import json

import pytest

from launchfit.cli import main
from launchfit.jobs.runner import Runner

SOURCE = """struct Batch { int rows, heads; };
int threads_for(int width);
__global__ void clear(float* p) { p[threadIdx.x] = 0; }
__global__ void idle(float* p) { p[threadIdx.x] = 1; }
void by_rows(float* p, const Batch* batch, int n) { clear<<<dim3(n, (batch->rows + 15) / 16), 32>>>(p); }
void by_product(float* p, Batch batch, int n) { clear<<<dim3(n, 1, batch.rows * batch.heads), 32>>>(p); }
void rounded_down(float* p, int count) { clear<<<count / 256, 256>>>(p); }
void rounded_up(float* p, int count) { clear<<<(count + 255) / 256, 256>>>(p); }
void elsewhere(float* p, int width) { clear<<<1, threads_for(width)>>>(p); }
"""
HELPER = "int threads_for(int width) { return width < 256 ? 128 : 256; }\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    (folder / "k.cu").write_text(SOURCE)
    (folder / "helper.cpp").write_text(HELPER)
    (folder / "bystander.cpp").write_text("int unrelated() { return 1; }\n")
    return folder


@pytest.fixture
def check(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)

    def run(*words, text=False):
        status = main(["check", "k.cu", *words, "-t", "sm_90", "--format", "text" if text else "json"])
        said = capsys.readouterr()
        report = said.out + said.err if text else json.loads(said.out)
        return status, report if text else {each["line"]: each for each in report["launches"]} | report

    return run


def limits(launch):
    return [(each["input"], each["least"], each["most"]) for each in launch["conditions"]]


def test_a_limit_names_the_input_and_a_proof_its_assumptions(check):
    status, report = check("helper.cpp")
    assert limits(report[5]) == [("batch->rows", None, 65535 * 16)]
    assert limits(report[6]) == [("batch.rows * batch.heads", None, 65535)]
    assert limits(report[7]) == [("count", 256, None)]
    assert (report[8]["verdicts"], report[8]["assumptions"]) == (
        {"sm_90": "safe"},
        ["no-overflow", "not-empty"],
    )
    assert (report[9]["verdicts"], report[9]["assumptions"]) == ({"sm_90": "safe"}, [])
    counts = {"safe": 2, "fails": 0, "unknown": 3, "conditional": 3, "library": 0}
    assert report["summary"] == counts | {"assumptions": {"no-overflow": 1, "not-empty": 1}}
    assert (status, {each["severity"] for each in report["findings"]}) == (0, {"note"})


def test_within_a_given_range_a_launch_is_proved_or_fails(check, folder):
    (folder / "ranges.toml").write_text('[inputs]\n"batch.rows" = "1..64"\n"batch.heads" = "1..32"\n')
    ranges = ("--input", "batch->rows=1..2,000,000", "--input", "count=256..4096")
    status, report = check("--config", "ranges.toml", *ranges)
    assert [report[line]["verdicts"]["sm_90"] for line in (5, 6, 7)] == ["fails", "safe", "safe"]
    assert status == 1


def test_a_withdrawn_assumption_proves_nothing(check):
    _, report = check("--no-assume", "not-empty")
    assert (report[8]["verdicts"], limits(report[8])) == ({"sm_90": "unknown"}, [("count", 1, None)])


def test_why_shows_the_size_and_its_witness_and_a_wrong_name_gets_the_nearest(check):
    status, text = check("--why", "k.cu:5", "--input", "batch->row=1..2", text=True)
    assert "grid.y = (batch->rows + 15) / 16" in text and "witness: batch->rows = 1048561" in text
    assert status == 2 and "the nearest are batch->rows" in text


def test_an_edit_rereads_only_what_depends_on_it_and_a_broken_file_is_unread(check, folder, monkeypatch):
    check("helper.cpp", "bystander.cpp")
    started = []
    monkeypatch.setattr(
        Runner, "run_module", lambda *words, real=Runner.run_module: started.append(1) or real(*words)
    )
    (folder / "bystander.cpp").write_text("int unrelated() { return 2; }\n")
    assert (check("helper.cpp", "bystander.cpp")[1][9]["threads"]["max"], started) == (256, [])
    (folder / "helper.cpp").write_text(HELPER.replace(": 256", ": 2048"))
    assert check("helper.cpp", "bystander.cpp")[1][9]["verdicts"] == {"sm_90": "fails"}
    (folder / "helper.cpp").write_text("#error broken\n")
    status, report = check("helper.cpp")
    assert (status, report[9]["verdicts"]) == (2, {"sm_90": "unknown"})
    assert "its functions were not read" in report["problems"][0]["message"]
    (folder / "helper.cpp").write_text(HELPER)
