"""Holds one module for each rule. The module's docstring is the manual page, and `RULE` lists its checks."""
