"""A cooperative grid that is worked out from the device's SMs, by the comments in resident_grids.cu."""

import re
from pathlib import Path

import launchfit

SOURCE = Path(__file__).with_name("resident_grids.cu")


def test_each_launch_has_the_commented_verdict():
    comments = (re.search(r";  // (\w+)$", line) for line in SOURCE.read_text().splitlines())
    expected = {number: {found[1]} for number, found in enumerate(comments, 1) if found}
    report = launchfit.check([SOURCE], ["sm_90", "sm_120"])
    assert {each.line: set(each.verdicts.values()) for each in report.launches} == expected
    assert report.findings == ()
