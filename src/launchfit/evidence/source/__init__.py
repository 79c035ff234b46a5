"""Source files to facts.

`host/` reads the launches, `compile/` runs the build's own steps, `device/` reads what those emit, and
`kernel_facts.py` joins them. `shortcuts/` holds what only saves time.
"""
