"""Runs the command once for each product that is named, and for each other architecture."""

import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from launchfit.commands.dry_run.report import Run, make_report
from launchfit.errors import LaunchfitError
from launchfit.evidence.python.guest.protocol import SETTINGS_VARIABLE, GuestSettings
from launchfit.evidence.python.session import Session, Transcript, compile_cache
from launchfit.evidence.python.settings import largest_product, settings_for
from launchfit.evidence.run.command import require_command
from launchfit.jobs.process import scratch_folder
from launchfit.results.dry_run import DryRun
from launchfit.targets import Selection, current_targets, select
from launchfit.targets.products import named_products

_POLL_SECONDS = 0.02


def dry_run(
    command: Sequence[str | os.PathLike[str]],
    *,
    targets: str | Iterable[str] = (),
    full: bool = False,
    quick: bool = False,
    allow_writes: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] = (),
    jobs: int | None = None,
    show_output: bool = False,
    progress: Callable[[str], None] = lambda message: None,
) -> DryRun:
    """Run a command as if on each target. The keywords are `launchfit dry-run`'s options."""
    if isinstance(command, str | os.PathLike):
        raise LaunchfitError(f"a command is a list of words, such as ['python', 'train.py'], not {command!r}")
    words = [os.fspath(word) for word in command]
    names = [targets] if isinstance(targets, str) else list(targets)
    require_command(words, "launchfit dry-run -t h100,rtx5090 -- python train.py")
    if sys.platform != "linux":
        raise LaunchfitError("a dry run needs Linux, as Triton does")
    if SETTINGS_VARIABLE in os.environ:
        raise LaunchfitError("this is a dry run already, and cannot start another")
    selections = select(names) or [Selection(target, named=False) for target in current_targets("nvidia")]
    given = [allow_writes] if isinstance(allow_writes, str | os.PathLike) else list(allow_writes)
    if not all(allowed := [os.path.expanduser(path) for path in given]):  # noqa: PTH111
        raise LaunchfitError("--allow-writes needs a path")
    named, targets_by_base = named_products(names), {each.target.base: each.target for each in selections}
    products = [
        (target, product)
        for base, target in targets_by_base.items()
        for product in named.get(base) or [largest_product(target)]
    ]
    with scratch_folder() as scratch, compile_cache() as cache:
        settings: list[GuestSettings] = []
        for target, product in products:
            (journals := scratch / str(len(settings))).mkdir()
            settings.append(settings_for(target, product, journals, cache, quick=quick and not full))

        def start(own: GuestSettings) -> Session:
            progress(f"running as {own.architecture} ({own.product})")
            return Session(words, own, allowed, show_output=show_output)

        transcripts, runs = _run_all(start, settings, jobs or 1), defaultdict(list)
        for (target, product), own in zip(products, settings, strict=True):
            runs[target.base].append(Run(product, own, transcripts[own]))
        return make_report(selections, runs, full=full)


def _run_all(
    start: Callable[[GuestSettings], Session], settings: Sequence[GuestSettings], jobs: int
) -> dict[GuestSettings, Transcript]:
    waiting, running, done = list(settings), dict[GuestSettings, Session](), {}
    try:
        while waiting or running:
            while waiting and len(running) < jobs:
                running[waiting[0]] = start(waiting[0])
                del waiting[0]
            time.sleep(_POLL_SECONDS)
            for own in [own for own, session in running.items() if session.has_ended()]:
                done[own] = running.pop(own).transcript()
    finally:
        for session in running.values():
            session.stop()
    return done
