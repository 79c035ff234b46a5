"""Executes IR on symbolic terms, joining paths wherever they meet.

Values: `terms.py` defines them and `intervals.py` bounds them. `scalars.py`, `reals.py` and `idioms.py`
compute on them, and `flat.py` turns them into plain data.

Memory: `cells.py` is the content of an object, `objects.py` has objects and pointers, `memory.py` loads and
stores, and `globals.py` says what variables hold on entry. `aliasing.py` and `null.py` watch the accesses.

Execution: `machine.py` is the interpreter, with `frames.py` for calls in progress, `paths.py` for states and
their joins, and `loops.py` for loops.

The program: `program.py` links its files by their summaries from `index.py`. `calls.py` and `bindings.py`
find the code that leads to launches.

Reports: `naming.py` gives unknowns their names in the source, and `spelling.py` prints terms.
"""
