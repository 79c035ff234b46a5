"""All that touches a live GPU, and the readers of recordings and profiler traces.

`session` runs a `command` with the recorder of `inject/`, which `build` compiles against `cupti`. The
recorder writes the `lines` that `recording` joins into a `run.Run`. `read` opens a recording, or a trace
through `traces/`. `code` finds each kernel's builds for other GPUs, and `facts` turns them into facts.
`driver`, `machine` and `probe` ask about this machine's GPUs, and `timing` times kernels.
"""
