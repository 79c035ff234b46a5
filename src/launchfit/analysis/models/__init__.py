"""Models of known functions: the C and C++ libraries, the runtimes of CUDA and HIP, and PyTorch.

`execution.py` runs a function with the models, and returns the events of `events.py`. `known.py` finds the
model of each call, `effects.py` has the parts that models share, and `unread.py` handles a call with neither
a model nor a body to run.

C and C++: `c_library.py`, `cxx_library.py`, `bits.py`, `text.py`, `tables.py` and `exceptions.py`.

The runtimes: `launches.py` and `launch_attributes.py` record launches, `settings.py` and `once.py` track
kernels' attributes, `queries.py` handles questions about the device, and `transfers.py` covers the other
calls. `prelude.py` writes the header from which the compiler reports the layouts of the runtime's structs.
"""
