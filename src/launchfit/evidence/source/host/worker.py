"""Reads host IR in a process of its own: the work is pure Python, deeply recursive, and must be stoppable."""

import gc
import os
import sys
import threading
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from launchfit import debug
from launchfit.errors import LaunchfitError
from launchfit.evidence.source.host.job import HostQuestion
from launchfit.evidence.source.host.linking import Consulted, RecordingLinkage, SymbolTable, module_reader
from launchfit.facts.site import HostCode, Sizes
from launchfit.jobs.cache import Cache, digest, key_of, own_code
from launchfit.jobs.runner import Runner

T = TypeVar("T")

_DEEPEST_RECURSION = 20_000
_STACK_BYTES = 512 << 20
_LARGE_FRAME = 1 << 17


class HostJob(Struct, frozen=True):
    file: str
    """The file's name in the symbol table."""
    ir: str
    """The cache key of the file's IR."""
    table: SymbolTable
    question: HostQuestion
    version: str
    """The digest of launchfit's own code."""


class CacheMemo:
    """A memo kept in the cache. It uses JSON, which unlike MessagePack has integers of any size."""

    def __init__(self, store: Cache, version: str) -> None:
        self._store, self._version = store, version

    def _key(self, key: object) -> str:
        return digest(msgspec.json.encode((self._version, key), order="deterministic"))

    def get(self, key: object, kind: type[T]) -> T | None:
        data = self._store.get(self._key(key), bytes)
        return None if data is None else msgspec.json.decode(data, type=kind)

    def put(self, key: object, value: object) -> None:
        self._store.put(self._key(key), msgspec.json.encode(value))


class _Analysed(Struct, frozen=True):
    """The result of an analysis, with each distinct `Sizes` stored once.

    Targets and instantiations mostly agree, and copies would fill the memory.
    """

    code: HostCode
    """The host code without its sites' sizes."""
    sizes: list[Sizes]
    of_sites: list[dict[str, int]]
    consulted: Consulted

    @staticmethod
    def of(code: HostCode, consulted: Consulted) -> "_Analysed":
        numbers: dict[Sizes, int] = {}
        of_sites = [
            {name: numbers.setdefault(sizes, len(numbers)) for name, sizes in site.sizes.items()}
            for site in code.sites
        ]
        bare = tuple(replace(site, sizes={}) for site in code.sites)
        return _Analysed(replace(code, sites=bare), list(numbers), of_sites, consulted)

    def whole(self) -> HostCode:
        sites = (
            replace(site, sizes={name: self.sizes[at] for name, at in numbers.items()})
            for site, numbers in zip(self.code.sites, self.of_sites, strict=True)
        )
        consulted = self.consulted
        offered = (*consulted.users, *consulted.changers)
        return replace(self.code, sites=tuple(sites), consulted=tuple(consulted.keys), offered=offered)


def analysed(runner: Runner, file: str, ir: str, table: SymbolTable, question: HostQuestion) -> HostCode:
    """Returns a file's analysis.

    A cached one is used unless something that it took from other files has changed.
    """
    store, key = runner.store, key_of(own_code(), "host", file, ir, question)
    with store.lock_for(key):
        result = store.get(key, _Analysed)
        if result is None or not result.consulted.still_holds(table):
            job = msgspec.msgpack.encode(HostJob(file, ir, table, question, own_code()))
            done = runner.run_module(__name__, job, [ir, *table.keys.values()])
            if done.status or not done.output:
                cause = done.errors.strip() if debug.is_on() else done.errors.strip().rpartition("\n")[2]
                cause += "" if debug.is_on() else "; `launchfit --debug ...` tells more"
                raise LaunchfitError(f"launchfit could not follow the host code ({cause})")
            store.put(key, result := msgspec.msgpack.decode(done.output, type=_Analysed))
    return result.whole()


def _serve() -> None:
    from launchfit.evidence.source.host.sites import read_host_code

    job = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=HostJob)
    store = Cache(Path(sys.argv[1]))
    linkage = RecordingLinkage(job.file, job.ir, job.table, module_reader(store.load))
    code = read_host_code(linkage, job.question, CacheMemo(store, job.version))
    sys.stdout.buffer.write(msgspec.msgpack.encode(_Analysed.of(code, linkage.consulted)))
    sys.stdout.buffer.flush()
    os._exit(0)  # freeing millions of terms one by one would take a tenth of the run


if __name__ == "__main__":
    gc.set_threshold(100_000, 50, 1000)  # what outlives a few calls stays in use
    sys.setrecursionlimit(_DEEPEST_RECURSION)
    threading.stack_size(_STACK_BYTES)
    # CPython maps and unmaps room for frames 16 KiB at a time, unless a large frame has left much to spare.
    _serve.__code__ = _serve.__code__.replace(co_stacksize=_LARGE_FRAME)
    threading.Thread(target=_serve).start()
