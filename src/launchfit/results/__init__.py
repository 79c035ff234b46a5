"""The results that commands return, which are also their JSON output.

`report.py` has `Report`, which holds the findings of `finding.py`. `inspection.py`, `replay.py`, `dry_run.py`
and `remedy.py` extend it for their commands. `comparison.py` and `tuning.py` are the results of `diff` and
`tune`. The docstrings of the classes go into the shipped JSON Schema.
"""
