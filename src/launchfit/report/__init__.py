"""Renders results as text and as data.

Each `*_text.py` module prints one command or one section. They share `text.py` for findings, and
`columns.py`, `phrases.py` and `escape.py`. `html.py` joins the scripts in `page/` with the data from the
`html_*.py` modules. Each of the other modules writes one format.
"""
