"""A reader for the unoptimised LLVM IR that clang writes for host code.

`syntax.py` reads tokens, types and constants, `instructions.py` reads one instruction, and `module.py` reads
a whole file. Three analyses build on them: `flow.py` orders a function's blocks and finds its loops,
`uses.py` finds what code may do with an address, and `forwarding.py` finds functions that only return an
argument.
"""
