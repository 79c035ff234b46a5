"""Repeats the user's exact compile: each step is the build's own command, run on the whole of its input.

`images.py` decides which code each GPU runs. `unit.py` runs the steps for one file, with `preprocess.py` for
the first of them and `diagnostics.py` to parse their messages. `target_code.py` runs them all for one
target, `link.py` adds the device link, and `machine_code.py` lists a kernel's instructions.
"""
