"""The facts that evidence gives to the rules: kernels as built, and their launches.

`kernel.py` has `KernelFacts`, which joins a kernel's builds (`build.py`, `listing.py`) to its launch sites
(`site.py`). `observation.py` and `dry_launch.py` add what a real run or a dry run saw, and `names.py` matches
the kernel names of different tools. `risks.py` and `shortfall.py` describe whole binaries, `difference.py`
serves `--compare`, and `provenance.py` records the compilers used and the problems met.
"""
