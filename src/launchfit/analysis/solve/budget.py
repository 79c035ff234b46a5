"""Limits the work of solving. Work is counted, not timed, so that answers repeat."""

from typing import NamedTuple

_FOR_A_FILE, _FOR_A_LAUNCH = 3_000_000, 150_000
"""The allowances, in evaluations of a term."""
_FOR_SETTING_UP = 20
"""The cost of a problem before any term is evaluated."""
_SMT_LINES_FOR_A_FILE = 150_000


class Cost(NamedTuple):
    evaluations: int
    smt_lines: int = 0


class Budget:
    """The work done so far on a file and on its current launch.

    Past the allowance, a size is not split into cases. Past twice that, only its type and its form limit it.
    """

    def __init__(self) -> None:
        self._of_file = self._of_launch = self._smt_lines = 0

    def start_launch(self) -> None:
        """Resets the launch's allowance.

        Nested loops can reach one launch in thousands of ways, which must not starve the others.
        """
        self._of_launch = 0

    @property
    def allows_smt(self) -> bool:
        return self._smt_lines < _SMT_LINES_FOR_A_FILE

    @property
    def allows_cases(self) -> bool:
        return self._used < 1

    @property
    def is_spent(self) -> bool:
        return self._used >= 2

    @property
    def _used(self) -> float:
        return max(self._of_file / _FOR_A_FILE, self._of_launch / _FOR_A_LAUNCH)

    def charge(self, cost: Cost) -> None:
        self._of_file += cost.evaluations + _FOR_SETTING_UP
        self._of_launch += cost.evaluations + _FOR_SETTING_UP
        self._smt_lines += cost.smt_lines
