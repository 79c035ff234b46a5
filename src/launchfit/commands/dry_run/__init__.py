"""Runs a program as if on each target, and judges the launches that it makes."""
