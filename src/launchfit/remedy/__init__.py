"""Chooses edits that mend findings, proves them by compiling, and times bounds.

`fix.py` runs the `fix` command. It groups faults by kernel (`subjects.py`), and takes proposals
(`proposal.py`) from `bounds.py`, `opt_in.py`, `input_guard.py`, `tight_guard.py` and `wider_test.py`. For a
bound, `threads.py` and `min_blocks.py` choose the arguments, and `draft.py` and `guards.py` write them.

`proof.py` compiles the edits (`compiler.py`) in a mirror of the user's tree (`mirror.py`), and `outcome.py`
describes their effect. `patch.py` prints them, or writes them through `atomic.py`. `tuning/` is the `tune`
command.
"""
