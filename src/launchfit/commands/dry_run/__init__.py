"""Implements `dry-run`, which runs a program as if on each target and judges the launches that it makes.

`run.py` runs the program, `report.py` turns the transcripts into a report, and `problems.py` says why a run
missed launches.
"""
