"""Implements the commands. Each gathers the evidence, has the rules judge it, and returns the result.

A command is one module or one subpackage. None parses options or formats its result: `cli/` and `report/` do
that. The Python API calls these too.
"""
