"""Models of PyTorch's C++ interface, and of its stable one.

`tensors.py` keeps what is known of each tensor. `methods.py` reads that, and `operators.py` makes and
reshapes tensors. `shapes.py` says how one tensor's sizes follow from each other. `library.py` picks a
function's model, and has those of streams, guards and checks.
"""
