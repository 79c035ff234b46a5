"""Runs compilers and other tools, with a cache, on this machine or on a cluster.

`session.py` opens a `Runner`. `runner.py` runs the steps that `steps.py` describes, and keeps their results
in `cache.py`, with paths made portable by `relocation.py`. `process.py` starts and stops the processes.
`cluster.py` is the runner for a Dask cluster, whose workers run `cluster_job.py`. `threads.py` is a plain
parallel map.

The package knows where compilers and their libraries are installed, but holds no data on any GPU.
"""
