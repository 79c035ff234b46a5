"""The launch model, which says whether a launch works on a target. Nothing here does I/O.

`judge.py` takes a `Kernel` (`kernel.py`) and a `Launch` (`launch.py`), and returns a `Verdict`
(`verdict.py`). `nvidia.py` and `amd.py` implement the interface in `vendor.py` with the arithmetic in
`limits.py`, and `vendors.py` lists them. For binaries, `code.py` describes a code object, `loading.py` picks
the one that a GPU loads, and `drivers.py` says which driver it needs.
"""
