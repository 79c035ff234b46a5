"""Dry runs: a Python program runs as if on a target, and its kernels are compiled but not launched.

`session` runs the program once for each GPU, with the `settings` for that GPU. `boot/` loads `guest/` into
each Python process, which hooks the libraries and writes events. `facts`, `memory` and `version_tests` turn
those events into facts. `rebuild` compiles a recording's kernels for other targets.
"""
