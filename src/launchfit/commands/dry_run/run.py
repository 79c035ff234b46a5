"""Runs the command once for each product that is named, and for each other architecture."""

import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple

from launchfit.commands.dry_run.report import Run, make_report
from launchfit.errors import LaunchfitError
from launchfit.evidence.python.guest.protocol import SETTINGS_VARIABLE, Event
from launchfit.evidence.python.memory import default_limit
from launchfit.evidence.python.session import Session, compile_cache
from launchfit.evidence.python.settings import largest_product, settings_for
from launchfit.evidence.run.command import require_command
from launchfit.evidence.sandbox.command import Outcome
from launchfit.evidence.standin.build import loading_variables, stand_in_library
from launchfit.evidence.standin.events import events_of
from launchfit.evidence.standin.gpu import StandInGpu
from launchfit.evidence.standin.server import ADDRESS_VARIABLE, Server
from launchfit.jobs.cache import size_in_bytes
from launchfit.jobs.process import scratch_folder
from launchfit.model.arguments import checked_count
from launchfit.results.dry_run import DryRun
from launchfit.targets import Selection, current_targets, select
from launchfit.targets.known import with_reference
from launchfit.targets.products import Product, named_products

_POLL_SECONDS = 0.05
_MOST_GPUS = 64


def dry_run(
    command: Sequence[str | os.PathLike[str]],
    *,
    targets: str | Iterable[str] = (),
    compare: str | None = None,
    full: bool = False,
    quick: bool = False,
    allow_writes: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] = (),
    gpus: int | None = None,
    memory_limit: int | str | None = None,
    jobs: int | None = None,
    show_output: bool = False,
    progress: Callable[[str], None] = lambda message: None,
) -> DryRun:
    """Runs a command as if on each target. The keywords are `launchfit dry-run`'s options."""
    if isinstance(command, str | os.PathLike):
        raise LaunchfitError(f"a command is a list of words, such as ['python', 'train.py'], not {command!r}")
    words = [os.fspath(word) for word in command]
    names, owned = with_reference([targets] if isinstance(targets, str) else list(targets), compare)
    require_command(words, "launchfit dry-run -t h100,rtx5090 -- python train.py")
    if sys.platform != "linux":
        raise LaunchfitError("a dry run needs Linux")
    jobs = 1 if jobs is None else checked_count("jobs", jobs, least=1)
    if SETTINGS_VARIABLE in os.environ:
        raise LaunchfitError("this is a dry run already, and cannot start another")
    selections = select(names) or [Selection(target, named=False) for target in current_targets("nvidia")]
    given = [allow_writes] if isinstance(allow_writes, str | os.PathLike) else list(allow_writes)
    if not all(allowed := [os.path.expanduser(path) for path in given]):  # noqa: PTH111
        raise LaunchfitError("--allow-writes needs a path")
    if gpus is not None and not 1 <= gpus <= _MOST_GPUS:
        raise LaunchfitError(f"--gpus takes a number from 1 to {_MOST_GPUS}, not {gpus}")
    limit = size_in_bytes(memory_limit) if isinstance(memory_limit, str) else memory_limit or default_limit()
    named, targets_by_base = (
        named_products(names),
        {selection.target.base: selection.target for selection in selections},
    )
    products = [
        (target, product)
        for base, target in targets_by_base.items()
        for product in named.get(base) or [largest_product(target)]
    ]
    library = stand_in_library()
    with scratch_folder() as scratch, compile_cache() as cache:

        def start(number: int) -> _Started:
            target, product = products[number]
            (journals := scratch / str(number)).mkdir()
            settings = settings_for(target, product, journals, cache, quick=quick and not full)
            progress(f"running as {settings.architecture} ({settings.product})")
            gpu = StandInGpu(target, settings, gpus)
            server = servers.enter_context(closing(Server(gpu)))
            variables = {
                **loading_variables(library, journals / "libraries", words),
                ADDRESS_VARIABLE: server.address,
            }
            return _Started(
                product,
                gpu,
                server,
                Session(words, settings, allowed, stand_in=variables, show_output=show_output),
            )

        with ExitStack() as servers:
            finished = _run_all(start, len(products), jobs, limit)
        runs = defaultdict(list)
        for (target, _), run in zip(products, finished, strict=True):
            runs[target.base].append(run)
        return make_report(selections, runs, owned, full=full)


class _Started(NamedTuple):
    product: Product
    gpu: StandInGpu
    server: Server
    session: Session

    def finish(self) -> Run:
        def seen_by_the_gpu(outcome: Outcome) -> list[Event]:
            self.server.close()
            return events_of(self.gpu, outcome.others, has_failed=outcome.status != 0)

        return Run(self.product, self.gpu.settings, self.session.transcript(seen_by_the_gpu), self.gpu.peak)


def _run_all(start: Callable[[int], _Started], count: int, jobs: int, memory_limit: int) -> list[Run]:
    running, done = dict[int, _Started](), dict[int, Run]()
    try:
        while len(done) < count:
            while len(running) < jobs and (number := len(running) + len(done)) < count:
                running[number] = start(number)
            time.sleep(_POLL_SECONDS)
            for number, started in list(running.items()):
                started.session.enforce_memory_limit(memory_limit // min(jobs, count))
                if started.session.has_ended():
                    done[number] = running.pop(number).finish()
    finally:
        for started in running.values():
            started.session.stop()
    return [done[number] for number in range(count)]
