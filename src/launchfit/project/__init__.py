"""Reads what a user's project holds: its settings, its build and its history.

`settings.py`, `baseline.py` and `ignores.py` read what the project says to launchfit. `commands.py` reads the
build's compile commands, and `kokkos.py` unwraps those of Kokkos. `changes.py` asks git what changed.
`files.py` has the file reading that they share.
"""
