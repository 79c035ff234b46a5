"""Implements `inspect`, which turns shipped binaries into a report.

`run.py` runs the stages on a `request.py` request. `coverage.py` judges each library, with `purpose.py` to
tell a fault from code for other GPUs, and `packages.py` sums that up by package. `survey.py` reads the
kernels, which `kernels.py` lists. `compare.py` and `machine.py` serve `--compare` and the local GPUs.
"""
