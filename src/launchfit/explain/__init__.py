"""Finds the likely causes of a pasted error message.

`message.py` extracts the GPU, the framework and the files from the text. Each `*_errors.py` lists families of
errors, each a pattern and a function that returns a `Diagnosis` (`diagnosis.py`). Those functions name GPUs
with `gpus.py` and suggest commands with `commands.py`. `diagnose.py` matches the families and renders the
result.
"""
