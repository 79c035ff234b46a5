"""A stand-in GPU for dry runs, which sees the launches of compiled code in any program.

`library/` is preloaded into the program, and takes the place of CUDA's and HIP's libraries. `build.py` makes
it from the tables that `interfaces.py` reads. It sends the questions in `messages.py` to `server.py`, and
`gpu.py` answers them with `device.py`, `code.py` and `collectives.py`. `events.py` turns what the GPU saw
into the dry run's events, with lines from `frames.py`.
"""
