"""Implements `diff`, which lists what changed between two binaries.

`input.py` reads each side, `libraries.py` pairs their libraries, `kernels.py` compares the kernels of a pair,
and `run.py` puts the changes together.
"""
