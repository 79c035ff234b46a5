import json
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from project.samples import TOO_WIDE, write

from launchfit.cli import main
from launchfit.jobs.cache import Cache, size_in_bytes
from launchfit.jobs.runner import Runner
from launchfit.jobs.steps import Output, Step


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("LAUNCHFIT_CACHE", str(tmp_path))
    return Cache(tmp_path)


def fill(store, count):
    return [store.store(random.Random(seed).randbytes(10_000)) for seed in range(count)]


def test_the_command_shows_trims_and_clears(store, capsys):
    def run(*words):
        assert main(["cache", *words, "--format", "json"]) == 0
        return json.loads(capsys.readouterr().out)["entries"]

    keys = fill(store, 5)
    for _, _, path in store.entries():
        os.utime(path, (1, 1))
    store.load(keys[0])
    (store.folder.parent / "notes.txt").write_text("not launchfit's")
    assert (run(), run("trim"), run("trim", "--max-size", "15kB")) == (5, 5, 1)
    assert store.holds(keys[0])
    store.files({"hip/a.h": b"text"})
    assert (run(), run("clear")) == (2, 0) and (store.folder.parent / "notes.txt").exists()
    assert main(["cache", "trim", "--max-size", "lots"]) == 2


def test_a_run_keeps_its_entries_until_it_ends(store, monkeypatch, capsys):
    monkeypatch.setenv("LAUNCHFIT_CACHE_SIZE", "25K")
    with store.in_use():
        keys = fill(store, 5)
        assert main(["cache", "clear"]) == 2 and "a check is using the cache" in capsys.readouterr().err
        assert all(map(store.holds, keys))
    assert len(list(store.entries())) == 2


def test_concurrent_runs_never_lose_or_see_half_an_entry(store, monkeypatch):
    monkeypatch.setenv("LAUNCHFIT_CACHE_SIZE", "0")

    def run(_):
        own = Cache(store.folder.parent)
        with own.in_use():
            return [len(own.load(key)) for key in fill(own, 8)]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(run, range(30))) == [[10_000] * 8] * 30


@pytest.mark.parametrize(
    ("text", "size"), [("0", 0), ("500m", 5 * 10**8), ("1.5 GB", 15 * 10**8), ("2GiB", 2 << 30)]
)
def test_sizes(text, size):
    assert size_in_bytes(text) == size


def test_threads_that_want_the_same_step_run_it_once(store):
    runs, both_ask = [], Barrier(2)

    def perform(step, data, folder):
        runs.append(data)
        time.sleep(0.05)  # so that the other thread arrives while this is not yet stored
        return Output(data.upper(), "")

    def make(_):
        both_ask.wait()
        return runner.make(Step(("true",), "1"), source, ".")

    runner, source = Runner(store, 2, 60, perform), store.store(b"text")
    with runner.running():
        made = runner.map_jobs(make, range(2))
    assert [store.load(each.output) for each in made] == [b"TEXT", b"TEXT"]
    assert runs == [b"text"]


def test_another_checkout_compiles_nothing_and_gets_its_own_paths(tmp_path, monkeypatch, check, compiled):
    files = {".git/HEAD": "", "in/k.cuh": TOO_WIDE + "const char* where() { return __FILE__; }\n"}
    files["k.cu"] = '#include "k.cuh"\n'
    for folder in (tmp_path / "first", tmp_path / "a second one"):
        compiled.clear()
        write(folder, files)
        monkeypatch.chdir(folder)
        assert check("k.cu", "-t", "sm_90", "--", f"-I{folder}/in").found == [
            ("exceeds-bound", "in/k.cuh", 2)
        ]
        assert bool(compiled) == (folder.name == "first")
