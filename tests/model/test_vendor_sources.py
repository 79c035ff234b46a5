"""Facts that come from the vendors' sources and tools."""

import pytest
from project.samples import TOO_WIDE

import launchfit
from launchfit.model.judge import admitted_blocks

KERNEL = launchfit.Kernel(registers=16)


@pytest.mark.parametrize(
    ("gpu", "rows", "broken"),
    [("gfx1201", 65_536, None), ("gfx1201", 65_537, "grid-dims"), ("gfx1100", 65_537, None)],
)
def test_gfx12_has_16_bits_for_grid_y_and_z(gpu, rows, broken):
    for grid in ((1, rows, 1), (1, 1, rows)):
        assert (
            launchfit.judge(KERNEL, launchfit.Launch((32, 1, 1), grid=grid), launchfit.target(gpu)).broken
            == broken
        )


def test_hip_admits_a_cooperative_grid_by_its_own_count():
    assert admitted_blocks(KERNEL, 64, 32_768, launchfit.target("gfx1100")) == 2
    assert admitted_blocks(KERNEL, 256, 0, launchfit.target("gfx906")) == 8
    assert not launchfit.target("gfx1010").cooperative_launch


@pytest.mark.parametrize(
    ("name", "architecture"),
    [("Orin (nvgpu)", "sm_87"), ("A10-24Q", "sm_86"), ("RTX 4050", "sm_89"), ("gfx1171", "gfx1171")],
)
def test_names_that_drivers_report(name, architecture):
    assert launchfit.target(name).name == architecture


def test_arch_sm_90a_also_ships_plain_ptx(tmp_path):
    (tmp_path / "k.cu").write_text(TOO_WIDE)
    report = launchfit.check(tmp_path / "k.cu", "rtx5090", ["-arch=sm_90a"])
    assert {finding.rule for finding in report.findings} == {"exceeds-bound"}
