"""Holds ways to save time. Each can be deleted without changing the answer of a default run.

`lookups.py`, with `lookups.c`, skips preprocessor runs. `sketch.py` skips the optimiser.
"""
