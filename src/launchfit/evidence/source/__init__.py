"""Turns source files into facts about their kernels and launches.

`host/` reads the launches, `compile/` runs the build's own steps, and `device/` reads what those emit.
`kernel_facts.py` joins them, with `declared.py` to match kernels to their declarations. `lazy.py` and
`flipped.py` answer the costly questions that a rule asks on demand. `capture.py` and `package/` find a
build's compile commands, and `shortcuts/` holds what only saves time.
"""
