"""Static analysis of host code, from clang's LLVM IR to the range of each launch size.

`ir/` parses the IR. `symbolic/` executes it on terms, and calls on `models/` for the library and runtime
functions that it does not run. The models record each launch as an event. `solve/` then turns an event's
terms and path condition into ranges and witnesses.

The analysis knows the CUDA and HIP APIs, but holds no data on any GPU. A query of the device stays in the
terms as a question (`terms.ask`), which the caller answers for each target.
"""
