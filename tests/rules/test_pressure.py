"""The lines that a finding about registers names, against nvdisasm and the compilers' own counts."""

import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from targets.toolkit import CUDA

import launchfit
from launchfit.commands.check import last_report
from launchfit.evidence.compilers.nvcc import find_nvcc
from launchfit.evidence.source.compile import machine_code
from launchfit.evidence.source.device import amd_assembly, sass

SOURCE = Path(__file__).with_name("crowded.cu")
LINES = {line.partition("// ")[2]: at for at, line in enumerate(SOURCE.read_text().splitlines(), 1)}
FIGURES = re.compile(r"(\d+) registers are live(?:, and spills store ([\d,]+) bytes and load ([\d,]+))?")


def named(finding):
    """Live, stored and loaded, by line. What is said of the kernel's start is under None."""
    said = [(each.line, each.message) for each in finding.related] + [(None, each) for each in finding.notes]
    found = ((line, FIGURES.search(text)) for line, text in said)
    return {line: [int((n or "0").replace(",", "")) for n in each.groups()] for line, each in found if each}


@pytest.fixture(scope="module")
def cuda():
    return {each.rule: each for each in launchfit.check(SOURCE, "sm_90", jobs=1).findings}


def test_spills_are_where_nvdisasm_shows_them_in_nvccs_own_build(cuda, tmp_path):
    cubin = tmp_path / "a.cubin"
    nvcc = [find_nvcc().path, "-cubin", "-lineinfo", "-arch=sm_90", "-Xptxas=-v,-e,_Z7boundedPKfPfi"]
    said = subprocess.run([*nvcc, SOURCE, "-o", cubin], capture_output=True, text=True, check=True).stderr
    listing = subprocess.check_output([CUDA / "bin/nvdisasm", "-c", "-g", cubin], text=True)
    counts = Counter()
    for line, code in re.findall(r", line (\d+)((?s:.*?))(?=//##|\Z)", listing):
        for opcode, bits in re.findall(r"\b(STL|LDL)(?:\.LU)?(?:\.(64|128))?", code):
            counts[int(line), opcode] += int(bits or 32) // 8
    ours = named(cuda["spills"])
    assert counts[LINES["busiest"], "LDL"] > 0 and LINES["busiest"] in ours
    for line in ours.keys() - {None}:
        assert ours[line][1:] == [counts[line, "STL"], counts[line, "LDL"]]
    assert sum(stored for _, stored, _ in ours.values()) <= int(
        re.search(r"(\d+) bytes spill stores", said)[1]
    )
    places = {(each.file, each.line) for each in cuda["spills"].related}
    assert {(str(SOURCE), LINES["caller"]), (str(SOURCE), LINES["outer caller"])} <= places


def test_the_peak_is_near_the_register_count_and_a_local_array_is_no_spill(cuda):
    registers = int(re.search(r"takes (\d+) registers", " ".join(cuda["registers"].notes))[1])
    ours = named(cuda["registers"])
    assert registers - 8 <= ours[LINES["busiest"]][0] <= registers
    assert not any(stored or loaded for _, stored, loaded in ours.values())


def test_without_nvdisasm_only_the_lines_are_lost(cuda, monkeypatch):
    for module in (machine_code, last_report):
        monkeypatch.setattr(module, "find_nvdisasm", lambda ptxas: None)
    report = launchfit.check(SOURCE, "sm_90", jobs=1)
    assert not report.problems
    assert {each.message for each in report.findings} == {each.message for each in cuda.values()}
    assert all(not named(each) and "nvidia-cuda-nvdisasm" in " ".join(each.notes) for each in report.findings)


def test_amds_lines_come_from_its_assembly(tmp_path):
    source = tmp_path / "a b.hip"
    source.write_text(SOURCE.read_text())
    report = launchfit.check(source, "gfx906", jobs=1)
    [finding] = [each for each in report.findings if each.rule == "spills"]
    [kernel] = [each for each in report.kernels if each.name.startswith("bounded")]
    live, stored, loaded = named(finding)[LINES["busiest"]]
    assert kernel.registers - 8 <= live <= kernel.registers and stored > 0 and loaded > 0
    assert (str(source), LINES["caller"]) in {(each.file, each.line) for each in finding.related}


def test_a_value_lives_around_a_loop_and_a_store_writes_no_register():
    rows = [
        ("v_mov_b32 v1, 0", 1),
        (".LBB0_1:", None),
        ("global_load_dwordx2 v[2:3], v0, s[0:1]", 2),
        ("v_fmac_f32 v1, v2, v3", 4),
        ("s_cbranch_scc0 .LBB0_1", 2),
        ("ds_write_b32 v0, v1", 2),
        ("s_endpgm", 0),
    ]
    found = amd_assembly.listing("\nk:\n" + "\n".join(row for row, _ in rows), "k").instructions
    assert [each.live for each in found] == [live for _, live in rows if live is not None]


def test_unmarked_spills_are_at_fixed_places_on_the_stack():
    listing = "/*0010*/ @P0 STL.64 [R1+0x8], R2 ;\n/*0020*/ LDL R4, [R6] ;\n/*0030*/ LDL R4, [R12] ;\n"
    found = sass.listing(listing, "", spills=True).instructions
    assert [(each.stored, each.loaded) for each in found] == [(8, 0), (0, 0), (0, 0)]
