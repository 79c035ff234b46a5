"""Generated device programs. benchmarks/device_oracle.py tries many more."""

import pytest
from evidence.source.device_programs import trial


@pytest.mark.parametrize("seed", [1, 3, *(pytest.param(seed, marks=pytest.mark.long) for seed in (0, 2))])
def test_a_default_run_agrees_with_full_with_nvcc_and_with_what_was_planted(tmp_path, seed):
    counts, wrong = trial(tmp_path, seed)
    assert wrong == []
    assert counts["fails"] or counts["refused"]
