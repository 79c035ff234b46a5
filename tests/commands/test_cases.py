"""The programs in tests/cases, each against its labels."""

import pytest
from commands.scoring import CASES, assert_as_labelled, files_of

import launchfit

# Each target is a compile, so the cases with most of them are left to `make sweeps`.
MARKED = [pytest.param(case, marks=[pytest.mark.long] * (len(case["targets"]) > 6)) for case in CASES]


@pytest.mark.parametrize("case", MARKED, ids=lambda case: case["file"])
def test_case(case):
    assert_as_labelled(case, launchfit.check(files_of(case), case["targets"], case["flags"], jobs=1))
