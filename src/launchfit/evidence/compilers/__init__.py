"""Finds the compilers, and turns what a build would run into steps.

`toolchain` is the interface, which `cuda` and `hip` implement. `nvcc` and `clang` find the programs. `flags`
and `environment` read the user's flags. To get the IR of an nvcc build's host code, `cudafe` adapts nvcc's
front end and `reader` sets up a clang to compile its output.
"""
