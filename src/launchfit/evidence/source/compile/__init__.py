"""The user's exact compile: each step is the build's own command, on the whole of its input."""
