"""Launch and function attributes. An H200 gave the answers of the first rows of the file."""

import re
from pathlib import Path

import launchfit

SOURCE = Path(__file__).parent / "cases/attributes.cu"
LABEL = re.compile(r"^(?:static )?(?:K\(|__global__ void )(\w+).*// (\w+)$", re.MULTILINE)


def test_each_launch_is_as_labelled():
    report = launchfit.check([SOURCE], "h200", ["-std=c++20"])
    said = {each.kernel.partition("(")[0]: each.outcome for each in report.launches}
    assert said == dict(LABEL.findall(SOURCE.read_text()))
