"""Hooks pytest, so that a test's numeric assertions do not count and any other failure is a stop."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

from . import assertions, journal, stack, stops, uncomputed
from .protocol import Gap


def install() -> None:
    from _pytest import config

    plugins: Any = (*config.default_plugins, __name__)
    config.default_plugins = plugins


def pytest_runtest_setup(item: Any) -> None:
    stops.begin_test(item.nodeid)
    if getattr(item, "module", None):
        assertions.make_lenient(item.module)


def pytest_runtest_makereport(item: Any, call: Any) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if not report.failed:
        return
    if call.excinfo is None:
        # A strict `xfail` that passed says nothing here.
        report.outcome = "passed"
        return
    error = call.excinfo.value
    if uncomputed.reads and (isinstance(error, AssertionError) or type(error).__name__ == "Failed"):
        line = stops.raised_at(error) or stack.here()
        journal.write(
            Gap(line, "a test ended at this numeric assertion, so its later launches were not seen")
        )
        report.outcome, report.longrepr = "passed", None
    else:
        stops.note(item.nodeid, error)


# This is what `pytest.hookimpl` sets. That cannot be imported while pytest's own import is under way.
vars(pytest_runtest_makereport)["pytest_impl"] = {"hookwrapper": True, "tryfirst": True}
