"""Reads and edits C++ as text, without parsing it.

`lexer.py` blanks comments and matches brackets for the rest. `names.py` handles demangled names,
`constants.py` does plain arithmetic, and `records.py` holds the results that other packages keep.

After preprocessing: `outline.py` splits the text into declarations, `declarations.py` finds the kernels among
them, `signature.py` digests the host code, and `arms.py` finds which `#if` arms were taken.

As written: `source.py` holds a file, and `scope.py` looks up its macros and constants. `guards.py` finds
tests of the GPU, `heads.py` a kernel's bounds, `launches.py` and `launch_place.py` a launch, and `checks.py`
the file's style of input check. `edits.py` applies changes.
"""
