"""Runs host code natively against runtime.cpp, so that the analysis can be held to what really happens."""

import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import launchfit
from launchfit.analysis.ir.module import IrModule
from launchfit.analysis.symbolic.calls import KERNEL_SECTION
from launchfit.analysis.symbolic.index import index_of
from launchfit.cpp.names import demangle
from launchfit.evidence.compilers.clang import HOST_IR, find_clang
from launchfit.evidence.compilers.nvcc import find_nvcc
from launchfit.evidence.source.host.job import HostOptions, HostQuestion
from launchfit.evidence.source.host.linking import RecordingLinkage, module_reader, symbol_table
from launchfit.evidence.source.host.sites import read_host_code
from launchfit.evidence.source.host.worker import CacheMemo
from launchfit.jobs.cache import digest

RUNTIME = __file__.replace("oracle.py", "runtime.cpp")
TARGET = launchfit.target("sm_90")

_KERNEL = re.compile(rf'^define [^@\n]*(@[\w.]+)(\(.*section "{KERNEL_SECTION}".*\nentry:\n)', re.MULTILINE)


class Seen(NamedTuple):
    run: int
    kernel: str
    broken: str
    grid: tuple
    block: tuple
    smem: int


def clang(folder, *words):
    command = [find_clang().path, "-w", "-std=c++20", "-fPIC", f"-I{find_nvcc(None).root}/include", *words]
    subprocess.run(command, cwd=folder, check=True)


def emit(folder, name):
    """The IR of a file of plain C++."""
    clang(folder, *HOST_IR, "-S", "-emit-llvm", name, "-o", f"{name}.ll")
    return (folder / f"{name}.ll").read_bytes()


def build(folder, ir, *others):
    """The very IR that is analysed, with each kernel made to tell the runtime that it was called."""

    def telling(found):
        # `writer(int* p, int v)` is the one kernel whose work the host can see.
        work = "  store i32 %v, ptr %p\n" if "writer" in found[1] else ""
        return f"define void {found[1]}{found[2]}{work}  call void @oracle_kernel_called(ptr {found[1]})\n"

    text = _KERNEL.sub(telling, ir.decode()) + "\ndeclare void @oracle_kernel_called(ptr)\n"
    (folder / "native.ll").write_text(text)
    clang(folder, "native.ll", *others, "-rdynamic", "-o", "native")


def run(folder, runs):
    """The launches of each (entry, a, b, calls), and the runs that stopped or that unread code refused."""
    script = "".join(" ".join(map(str, each)) + "\n" for each in runs)
    done = subprocess.run(["./native"], cwd=folder, input=script, capture_output=True, text=True, check=True)
    lines = [line.split() for line in done.stdout.splitlines()]
    seen = [
        Seen(int(words[1]), demangle(words[2]), words[3], sizes[:3], sizes[3:6], sizes[6])
        for words in lines
        if words[:1] == ["launch"] and (sizes := tuple(map(int, words[4:])))
    ]
    stopped, refused = (
        {int(words[1]) for words in lines if words[:1] == [how]} for how in ("stopped", "refused")
    )
    return seen, stopped, refused


class Store(dict):
    """In place of the cache. All programs share it, so an answer that is kept under too loose a key shows."""

    def get(self, key, kind):
        return super().get(key)

    put = dict.__setitem__


MEMO = CacheMemo(Store(), "")


def analyse(modules, **options):
    """The launches of the first of some modules' IR, in this process."""
    names = [str(at) for at in range(len(modules))]
    indexes = {name: index_of(IrModule(modules[int(name)].decode())) for name in names}
    keys = {name: digest(modules[int(name)]) for name in names}
    table = symbol_table(indexes, keys, is_whole=True)
    linkage = RecordingLinkage("0", keys["0"], table, module_reader({digest(ir): ir for ir in modules}.get))
    question = HostQuestion(targets=[TARGET], system=("/usr/",), options=HostOptions(**options))
    limit, stack = sys.getrecursionlimit(), threading.stack_size(256 << 20)
    sys.setrecursionlimit(20_000)
    try:
        with ThreadPoolExecutor(1) as deep:
            return deep.submit(read_host_code, linkage, question, MEMO).result()
    finally:
        sys.setrecursionlimit(limit)
        threading.stack_size(stack)


def admits(size, value, bits=32):
    """A span holds numbers that agree with the machine's in their low bits."""
    return any(span.high is None or span.low + (value - span.low) % (1 << bits) <= span.high for span in size)


def covers(sizes, seen):
    sides = zip((*sizes.grid, *sizes.block), (*seen.grid, *seen.block), strict=True)
    x, y, z = seen.block
    return (
        all(admits(size, value) for size, value in sides)
        and (not 0 < x * y * z <= 1024 or _admits_threads(sizes, x * y * z))
        and admits(sizes.smem, seen.smem, 64)
    )


def foresees(sizes, seen):
    """A launch that an attribute makes fail must not look harmless."""
    if seen.broken == "smem" and not sizes.not_modelled:
        spans = (*sizes.smem_without_opt_in, *sizes.opt_in, *sizes.smem)
        is_open = any(span.low < 0 or span.may_exceed(232448) for span in spans)
        return (
            is_open
            or sizes.smem_over_opt_in
            or any(span.may_exceed(49152) for span in sizes.smem_without_opt_in)
        )
    return seen.broken != "cluster" or sizes.cluster or sizes.not_modelled


def _admits_threads(sizes, threads):
    """A side that may have wrapped is judged on its own, so then the product need not be covered."""
    return admits(sizes.threads, threads) or any(span.low < 1 for side in sizes.block for span in side)
