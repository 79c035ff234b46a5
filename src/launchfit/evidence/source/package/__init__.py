"""Finds how a Python package compiles its extensions, with no GPU and no compile.

`build.py` runs the package's own build in the sandbox, where `python/guest/builds.py` writes each compile
command down. `generated.py` keeps the sources and headers that the build wrote there.
"""
