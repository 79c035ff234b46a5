"""`--scheduler`, with real Dask processes on loopback."""

import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import distributed
import pytest
from project.samples import wait_until, write

from launchfit.evidence.compilers.nvcc import find_nvcc
from launchfit.jobs import cluster
from launchfit.jobs.runner import Runner

FILES = {
    "inc/old.cuh": "__device__ inline void unsupported() { __trap(); }\n",
    "k.cu": """\
#include "old.cuh"
namespace {
__global__ void __launch_bounds__(256) scale(float* x) { x[threadIdx.x] *= 2; }
}
static __global__ void newer(float* x) {
#if __CUDA_ARCH__ < 900
  unsupported();
#else
  *x = 1;
#endif
}
void run(float* x) { scale<<<1, 512>>>(x); newer<<<1, 32>>>(x); }
""",
}
WORDS = ("k.cu", "-t", "sm_80,sm_90", "--full", "--", "-Iinc", "-lineinfo")
FAR_LAUNCH = "__global__ void k() {}\nint threads();\nvoid run() { k<<<1, threads()>>>(); }\n"
# The workers show that they need no launchfit by being unable to import it.
WITHOUT_LAUNCHFIT = "import sys; sys.modules['launchfit'] = None; from dask.__main__ import main; main()"


@pytest.fixture
def dask(tmp_path):
    def start(*words, program=WITHOUT_LAUNCHFIT, **env):
        words = [*words, "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        words += ["--scheduler-file", tmp_path / "scheduler.json"]
        process = subprocess.Popen(
            [sys.executable, "-c", program, *words],
            cwd=tmp_path / ".git",
            env={**os.environ, "TMPDIR": str(tmp_path / ".git"), **env},
        )
        started.callback(process.wait)
        started.callback(process.kill)
        return process

    with ExitStack() as started:
        yield start


def toolkit_copy(folder, *, changed):
    """The same toolkit in another place, or one whose compilers differ."""
    for name in ("bin/nvcc", "bin/cudafe++", "bin/ptxas", "nvvm/bin/cicc", "nvvm/libdevice"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name == "bin/nvcc" or (changed and "bin" in name):
            (folder / name).write_text("#!/bin/sh\nexit 1\n")
            (folder / name).chmod(0o755)
        else:
            (folder / name).symlink_to(find_nvcc().root / name)
    return str(folder / "bin/nvcc")


def test_a_cluster_gives_the_local_report(here, check, dask, monkeypatch):
    write(here, FILES)
    worker = ("worker", "--no-nanny", "--nthreads", "1")
    dask("scheduler", "--port", "0")
    dask(*worker, LAUNCHFIT_NVCC=toolkit_copy(here / "other", changed=True))
    local = check(*WORDS)
    assert [rule for rule, *_ in local.found] == ["exceeds-bound", "trap"]

    monkeypatch.setenv("LAUNCHFIT_CACHE", str(here / "cache"))
    with distributed.Client(scheduler_file=here / "scheduler.json", timeout=120) as client:
        address = json.loads((here / "scheduler.json").read_text())["address"]
        client.wait_for_workers(1, timeout=120)
        monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 3)
        refused = check("--scheduler", address, *WORDS)
        assert refused.status == 2 and "cudafe++ differs" in refused.err and "no worker has" in refused.err

        moved = toolkit_copy(here / "moved", changed=False)
        doomed = dask(*worker)
        client.wait_for_workers(2, timeout=120)

    def is_compiling():
        children = [path.read_text() for path in Path(f"/proc/{doomed.pid}/task").glob("*/children")]
        return any(children)

    def kill_in_mid_compile():
        wait_until(is_compiling)
        doomed.kill()
        dask(*worker, LAUNCHFIT_NVCC=moved)

    monkeypatch.setenv("LAUNCHFIT_CACHE", str(here / "cache2"))
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 60)
    with ThreadPoolExecutor() as pool:
        killing = pool.submit(kill_in_mid_compile)
        remote = check("--scheduler", address, *WORDS)
        killing.result()
    assert (remote.status, remote.report) == (local.status, local.report)


def test_a_worker_with_launchfit_follows_the_host_code_across_files(here, check, dask, monkeypatch):
    write(here, {"k.cu": FAR_LAUNCH, "n.cpp": "int threads() { return 2048; }\n"})
    dask("scheduler", "--port", "0")
    program = "from dask.__main__ import main; main()"
    dask("worker", "--no-nanny", "--nthreads", "1", program=program, LAUNCHFIT_CACHE=str(here / "theirs"))
    with distributed.Client(scheduler_file=here / "scheduler.json", timeout=120) as client:
        client.wait_for_workers(1, timeout=120)
        address = client.scheduler.address
    monkeypatch.setenv("LAUNCHFIT_CACHE", str(here / "cache"))
    monkeypatch.setattr(Runner, "run_module", lambda *_: pytest.fail("it was analysed on this machine"))
    remote = check("--scheduler", address, "k.cu", "n.cpp", "-t", "sm_90")
    assert [rule for rule, *_ in remote.found] == ["block-dims"] and remote.status == 1


def test_a_scheduler_that_is_not_there(here, check, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.5)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        done = check("k.cu", "--scheduler", f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    assert done.status == 2 and "cannot reach a Dask scheduler" in done.err


def test_without_dask_the_extra_is_named(here, check, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "`cluster` extra" in check("k.cu", "--scheduler", "127.0.0.1:1").err
