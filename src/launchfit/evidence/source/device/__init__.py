"""Reads compiled device code.

`ptx.py` and `amd_ir.py` read it before registers are assigned, and share the analysis in `flow.py`.
`sass.py` and `amd_assembly.py` read the final machine code, whose loops `loops.py` finds.
"""
