"""Times launch bounds inside the user's own program.

`tune.py` runs the command. `survey.py` watches the build, `selection.py` picks the kernels, and
`candidates.py` compiles their legal bounds. `race.py` times them in the order that `search.py` chooses, and
judges them with `statistics.py`. `bench.py` builds each variant through `program.py`. `journal.py` restores
the user's files, and `processes.py` stops what a run left behind.
"""
