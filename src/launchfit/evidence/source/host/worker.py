"""Reads host IR in a process of its own: the work is pure Python, deeply recursive, and must be stoppable."""

import gc
import sys
import threading
from pathlib import Path

import msgspec
from msgspec import Struct

from launchfit.errors import LaunchfitError
from launchfit.evidence.source.host.job import HostQuestion
from launchfit.evidence.source.host.linking import Consulted, RecordingLinkage, SymbolTable
from launchfit.facts.site import HostCode
from launchfit.jobs.cache import Cache, key_of, own_code
from launchfit.jobs.runner import Runner

_DEEPEST_RECURSION = 20_000
_STACK_BYTES = 512 << 20


class HostJob(Struct, frozen=True):
    file: str
    """As the symbol table calls it."""
    ir: str
    """Its key in the cache."""
    table: SymbolTable
    question: HostQuestion


class _Analysed(Struct, frozen=True):
    code: HostCode
    consulted: Consulted


def analysed(runner: Runner, file: str, ir: str, table: SymbolTable, question: HostQuestion) -> HostCode:
    """It is done again only if something that it took from other files has changed."""
    store, key = runner.store, key_of(own_code(), "host", file, ir, question)
    with store.turn(key):
        result = store.get(key, _Analysed)
        if result is None or not result.consulted.still_holds(table):
            job = msgspec.msgpack.encode(HostJob(file, ir, table, question))
            done = runner.run_module(__name__, job, [ir, *table.keys.values()])
            if done.status or not done.output:
                cause = done.errors.strip().rpartition("\n")[2]
                raise LaunchfitError(f"launchfit could not follow the host code ({cause})")
            store.put(key, result := msgspec.msgpack.decode(done.output, type=_Analysed))
    return msgspec.structs.replace(result.code, consulted=tuple(result.consulted.keys))


def _serve() -> None:
    from launchfit.evidence.source.host.sites import read_host_code

    job = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=HostJob)
    linkage = RecordingLinkage(job.file, job.ir, job.table, Cache(Path(sys.argv[1])).load)
    code = read_host_code(linkage.home, linkage, job.question)
    sys.stdout.buffer.write(msgspec.msgpack.encode(_Analysed(code, linkage.consulted)))


if __name__ == "__main__":
    gc.set_threshold(50_000, 10, 1000)  # what outlives a few calls stays in use
    sys.setrecursionlimit(_DEEPEST_RECURSION)
    threading.stack_size(_STACK_BYTES)
    threading.Thread(target=_serve).start()
