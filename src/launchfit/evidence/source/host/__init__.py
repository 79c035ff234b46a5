"""Runs host code symbolically to find each launch and the sizes that it can take.

`ir.py` and `plain.py` compile files to IR, helped by `enums.py` and `macro_lines.py`. `program.py` and
`linking.py` group the files into programs, and send each file's `job.py` question to `worker.py`. There
`trace.py` runs the entry points, `sites.py` groups their launches, and `sizes.py` solves for the sizes with
each target's `answers.py`. `launches.py` completes the result with what other files and the user say.
"""
