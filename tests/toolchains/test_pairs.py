"""Each nvcc that people have, with each clang or none. `make toolchains` installs them and runs this."""

import os
import shutil
from pathlib import Path

import pytest
from commands import scoring
from targets.toolkit import CUDA

import launchfit
from launchfit.cli import main

NVCC = {
    "conda": Path(__file__).parents[2] / ".toolchains/cuda-12.9/bin/nvcc",
    "pypi": CUDA / "bin/nvcc",
}
HOST_TOOLS = ("gcc", "g++", "as", "ld", "sh")
SHORT_SET = [case for case in scoring.CASES if case["file"] in ("nested_launch.cu", "row_norm.cu")]
PAIRS = [
    pytest.param((nvcc, clang), id=f"{nvcc}-{clang}", marks=pytest.mark.xdist_group(nvcc))
    for nvcc in NVCC
    for clang in ("19", "22", "none")
]


@pytest.fixture(params=PAIRS)
def pair(request, tmp_path, monkeypatch):
    """A machine with gcc, one nvcc, and one clang or none."""
    nvcc, clang = request.param
    for name in HOST_TOOLS:
        (tmp_path / name).symlink_to(shutil.which(name))
    if clang != "none":
        (tmp_path / "clang++").symlink_to(shutil.which(f"clang++-{clang}"))
    monkeypatch.setenv("PATH", os.fspath(tmp_path))
    monkeypatch.setenv("LAUNCHFIT_NVCC", os.fspath(NVCC[nvcc]))
    monkeypatch.delenv("LAUNCHFIT_CLANG", raising=False)
    return request.param


def test_what_nvcc_reads_is_read(pair):
    report = launchfit.check([scoring.DIALECT], ["sm_90"], scoring.DIALECT_FLAGS, jobs=1)
    scoring.assert_dialect_is_read(report)
    nvcc, clang = report.compilers
    assert nvcc.version.startswith("12.9." if pair[0] == "conda" else "13.")
    assert pair[1] == "none" or clang.version.startswith(pair[1])
    words = "invalid configuration argument" if pair[0] == "conda" else "invalid argument"
    assert f"CUDA will say: {words}" in report.findings[0].notes


@pytest.mark.parametrize("pair", [("conda", "22"), ("pypi", "22"), ("pypi", "none")], indirect=True)
def test_the_toolkits_own_libraries_are_read(pair, tmp_path):
    (tmp_path / "k.cu").write_text(
        "#include <cub/cub.cuh>\n#include <thrust/sort.h>\n"
        "__global__ void k(int* p) { *p = 0; }\nvoid run(int* p) { k<<<1, 32>>>(p); }\n"
    )
    report = launchfit.check([tmp_path / "k.cu"], ["sm_90"], jobs=1)
    assert (report.problems, report.summary.safe) == ((), 1)


@pytest.mark.parametrize("case", SHORT_SET, ids=lambda case: case["file"])
def test_case(pair, case):
    report = launchfit.check(scoring.files_of(case), case["targets"], case["flags"], jobs=1)
    scoring.assert_as_labelled(case, report)


@pytest.mark.parametrize("pair", [("conda", "none"), ("pypi", "none")], indirect=True)
def test_with_no_reader_at_all_nothing_passes(pair, monkeypatch, capsys):
    monkeypatch.setattr("launchfit.evidence.compilers.reader._packaged", list)
    assert main(["check", str(scoring.FOLDER / "row_norm_v2.cu"), "-t", "sm_86"]) == 2
    out, err = capsys.readouterr()
    assert out.splitlines()[-1].startswith("launches were not read in ")
    assert "pip install ziglang" in err
