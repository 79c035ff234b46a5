"""Finds the range of a term under a path's constraints, and witnesses: inputs that reach a given value.

`solver.py` is the entry point, and `budget.py` limits its work. Its caller first trims the constraints with
`relevance.py` and `simplification.py`. `ranges.py` propagates intervals, `assumptions.py` adds what a proof
may assume, and `cases.py` splits a size into cases.

`pieces.py` describes each case, with the input that it grows with from `growth.py`. `witness.py` searches for
inputs, with the help of z3 (`smt.py`) and a local search (`repair.py`), and checks them with `evaluation.py`.
`wraps.py` finds the inputs at which a 32-bit size overflows.
"""
