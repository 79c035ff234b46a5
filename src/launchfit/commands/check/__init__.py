"""Implements `check`, which turns source files into a report.

`run.py` runs the stages on a `request.py` request. `sources.py` and `package.py` list the files, `plan.py`
and `targets.py` choose compilers and targets, `gather.py` compiles and judges, and `report.py` builds the
report. `problems.py` and `causes.py` explain what was not read. The rest serve single options, except
`last_report.py`, which caches the result.
"""
