"""The one exception that callers need to catch."""


class LaunchfitError(Exception):
    """An error caused by bad input or a missing tool.

    The message says what to do; the command exits with 2.
    """
