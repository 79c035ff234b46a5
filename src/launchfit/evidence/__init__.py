"""Reads each kind of input into facts, which the rules then judge.

`source/` compiles source files with the toolchains that `compilers/` finds. `binary/` reads shipped code.
`run/` records a program on a real GPU, or reads a profiler's trace. `python/` dry-runs a program on the
stand-in GPU of `standin/`. `sandbox/` keeps a dry run from changing the user's files.
"""
