"""The programs in tests/cases, each against its labels and against `--full`."""

import pytest
from commands.scoring import CASES, assert_as_labelled, files_of
from evidence.source.device_programs import judged

import launchfit

# Each target is a compile, so `make test` takes a third of the small cases, and `make sweeps` the rest.
QUICK = [case for case in CASES if len(case["targets"]) <= 6][::3]
MARKED = [pytest.param(case, marks=[] if case in QUICK else [pytest.mark.long]) for case in CASES]


@pytest.mark.parametrize("case", MARKED, ids=lambda case: case["file"])
def test_case(case):
    question = files_of(case), case["targets"], case["flags"]
    default, full = (launchfit.check(*question, full=is_full, jobs=1) for is_full in (False, True))
    assert_as_labelled(case, default)
    assert judged(default) == judged(full)
