"""Runs compile steps and the analysis on a Dask cluster. Preprocessing stays here, with the source."""

import logging
import pickle
import threading
import time
import uuid
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

from launchfit import debug, errors
from launchfit.errors import LaunchfitError
from launchfit.jobs import cluster_job, process
from launchfit.jobs.cache import Cache, own_code
from launchfit.jobs.cluster_job import Tool, file_digest
from launchfit.jobs.process import Abandoned, Done
from launchfit.jobs.runner import Runner
from launchfit.jobs.steps import Output, Step, self_contained

T = TypeVar("T")
R = TypeVar("R")

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60
"""The time for which a cluster may stay empty, as it is while it starts or a worker restarts."""
_POLL_SECONDS = 1
_FEWEST_IN_FLIGHT = 8


class ClusterRunner(Runner):
    """A runner with a thread for each of the cluster's. Only `jobs` of them work on this machine at once."""

    def __init__(
        self, store: Cache, jobs: int, time_limit: float, address: str, warn: Callable[[str], None]
    ) -> None:
        self._cluster = _Cluster(address, time_limit, warn)
        self._cores = threading.Semaphore(jobs)
        super().__init__(
            store, max(self._cluster.threads, _FEWEST_IN_FLIGHT) + jobs, time_limit, self._perform_on_cluster
        )

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            with super().running():
                try:
                    yield
                finally:
                    self._cluster.stop("the run has ended")
        finally:
            self._cluster.close()

    def map_jobs(self, job: Callable[[T], R], items: Iterable[T]) -> list[R]:
        def on_a_core(item: T) -> R:
            with self._cores:
                return job(item)

        return super().map_jobs(on_a_core, items)

    def run_module(self, module: str, request: bytes, texts: Sequence[str]) -> Done:
        with self._off_the_core():
            done = self._cluster.run_module(module, request, texts, self.store)
        return done or super().run_module(module, request, texts)

    def _perform_on_cluster(self, step: Step, data: bytes, folder: str) -> Output:
        with self._off_the_core():
            return self._cluster.perform(step, data, folder)

    @contextmanager
    def _off_the_core(self) -> Iterator[None]:
        self._cores.release()
        try:
            yield
        finally:
            self._cores.acquire()


class _Cluster:
    def __init__(self, address: str, time_limit: float, warn: Callable[[str], None]) -> None:
        self._address, self._time_limit, self._warn = address, time_limit, warn
        self._client = _connect(address)
        self._compile, self._run_module = _packed(cluster_job.work), _packed(cluster_job.run_module)
        self._without_launchfit: set[str] = set()
        self._tool = cache(_tool)
        self._refused: dict[Tool, dict[str, str]] = {}
        self._lock = threading.Lock()
        self._seen: dict[str, int] = {}
        self._served: set[Tool] = set()
        self._asked = float("-inf")
        self._stopped_by = ""
        self.threads = sum(self._workers().values())
        if not self.threads:
            warn(f"no worker has joined {address} yet")

    def stop(self, reason: str) -> None:
        self._stopped_by = self._stopped_by or reason

    def close(self) -> None:
        with suppress(OSError):
            self._client.close(timeout=_CONNECT_SECONDS)

    def perform(self, step: Step, data: bytes, folder: str) -> Output:
        if (program := step.program()) is None:
            raise LaunchfitError(f"cannot run {step.command[0]}: no such file")
        with self._lock:
            tool = self._tool(program, step.env.get("NVVMIR_LIBRARY_DIR"))
            refused = self._refused.setdefault(tool, {})
        (_, *words), inputs = self_contained(step, data, folder)
        packed = {name: zlib.compress(content, 1) for name, content in inputs.items()}
        # The arguments go as one value, since Dask looks through lists and tuples for the keys of other
        # tasks.
        arguments = pickle.dumps((tuple(tool), words, packed, folder, self._time_limit))
        fit = partial(self._fit_workers, tool, step.version)
        while True:
            # Dask itself moves a job that is tied to no worker when that one dies.
            if (answer := self._attempt(self._compile, arguments, fit() if refused else None, fit)) is None:
                continue
            worker, (outcome, output, messages) = answer
            if outcome == "done":
                self._served.add(tool)
                return Output(None if output is None else zlib.decompress(output), messages)
            if outcome == "broke":
                raise LaunchfitError(messages)
            with self._lock:
                if worker not in refused:
                    self._warn(f"refused the worker {worker} for {program.name} {step.version}: {messages}")
                refused[worker] = messages

    def run_module(self, module: str, request: bytes, keys: Sequence[str], store: Cache) -> Done | None:
        """Runs a module on a worker, or returns None if no worker has this very launchfit.

        A worker is sent only the texts that it lacks.
        """

        def fit() -> list[str]:
            return [worker for worker in self._workers() if worker not in self._without_launchfit]

        texts: dict[str, bytes | None] = dict.fromkeys(keys)
        allowed = fit()
        while allowed:
            arguments = pickle.dumps((own_code(), module, request, texts, self._time_limit))
            if (answer := self._attempt(self._run_module, arguments, allowed, fit)) is None:
                allowed = fit()
                continue
            worker, (outcome, output, messages) = answer
            if outcome == "done":
                return Done(output[0], output[1], messages)
            if outcome == "broke":
                raise LaunchfitError(messages)
            if outcome == "refused":
                self._without_launchfit.add(worker)
            lacking = output if outcome == "lacks" else ()
            texts = dict.fromkeys(keys) | {key: zlib.compress(store.load(key), 1) for key in lacking}
            allowed = [worker] if lacking else fit()
        return None

    def _attempt(
        self, job: bytes, arguments: bytes, allowed: list[str] | None, fit: Callable[[], list[str]]
    ) -> Any:
        """Submits a job and returns its result, or None if it must be sent again, to other workers."""
        from distributed import KilledWorker

        def on_worker(job: bytes, arguments: bytes) -> object:
            from distributed import get_worker

            worker = get_worker()
            known = vars(worker).setdefault("launchfit_digests", {})
            return worker.address, pickle.loads(job)(known, *pickle.loads(arguments))

        future = None
        try:
            key = f"launchfit-{uuid.uuid4().hex}"
            future = self._client.submit(on_worker, job, arguments, key=key, workers=allowed)
            while True:
                with suppress(TimeoutError):
                    return future.result(_POLL_SECONDS)
                alive = fit()
                if allowed and set(allowed).isdisjoint(alive):
                    return None
        except KilledWorker as error:
            raise LaunchfitError("each worker that took it died, perhaps out of memory") from error
        except Abandoned:
            raise
        except Exception as error:
            self.stop(f"the cluster at {self._address} failed: {error}")
            raise Abandoned(self._stopped_by) from error
        finally:
            if future is not None:
                future.release()

    def _fit_workers(self, tool: Tool, version: str) -> list[str]:
        start = time.monotonic()
        while not (fit := [worker for worker in self._workers() if worker not in self._refused[tool]]):
            misfit = bool(self._seen) and tool not in self._served
            if time.monotonic() - start > (_CONNECT_SECONDS if misfit else _WORKER_SECONDS):
                name = f"{Path(tool.program).name} {version} ({Path(tool.root, tool.program)})"
                self.stop(
                    f"no worker has this machine's {name}; install the same build of it on them"
                    if misfit
                    else f"the cluster at {self._address} had no worker for {_WORKER_SECONDS} s"
                )
            time.sleep(_POLL_SECONDS / 4)
        return fit

    def _workers(self) -> dict[str, int]:
        """Returns each worker's count of threads, by its address."""
        with self._lock:
            if not self._stopped_by and time.monotonic() - self._asked >= _POLL_SECONDS:
                try:
                    self._seen, self._asked = self._client.nthreads(), time.monotonic()
                except Exception as error:
                    self.stop(f"lost the scheduler at {self._address}: {error}")
            if self._stopped_by:
                raise Abandoned(self._stopped_by)
            return self._seen


def _connect(address: str) -> Any:
    if not address.strip():
        raise LaunchfitError("--scheduler takes an address, such as tcp://10.0.0.1:8786")
    try:
        import distributed
    except ImportError as error:
        raise LaunchfitError(
            '--scheduler needs Dask: install the `cluster` extra, or "distributed"'
        ) from error
    # Dask logs a traceback for each failure that it also raises.
    for name in ("distributed", "distributed.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", "Sending large graph")
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise LaunchfitError(f"cannot reach a Dask scheduler at {address}: {error}") from error


def _packed(job: Callable[..., object]) -> bytes:
    """Pickles a job with its code, so that a worker needs no launchfit, let alone this version of it."""
    import cloudpickle

    modules = (cluster_job, process, debug, errors)
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(job))
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _tool(program: Path, libdevice: str | None) -> Tool:
    root = program.parents[2 if program.name == "cicc" else 1]
    library = Path(libdevice).resolve() if libdevice and program.name == "cicc" else None
    files = [program, *(sorted(library.glob("*.bc")) if library else ())]
    # A path that is not below the root stays absolute, and so must be the same on the worker.
    inside = f"{root}/"
    return Tool(
        str(root),
        str(program).removeprefix(inside),
        tuple((str(path).removeprefix(inside), file_digest(path)) for path in files),
        (("NVVMIR_LIBRARY_DIR", str(library).removeprefix(inside)),) if library else (),
    )
