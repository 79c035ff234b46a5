"""A sandboxed command sees what it would have seen, and the real files stay as they were."""

import hashlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from launchfit.evidence.sandbox import syscalls
from launchfit.evidence.sandbox.command import Sandboxed
from launchfit.evidence.sandbox.downloads import keep_downloads

OPERATIONS = Path(__file__).with_name("file_operations.py")


def populate(folder):
    for name in ("a", "b", "d/a", "d/d/b", "d/e/a"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"old {name}")
    (folder / "e").mkdir()
    (folder / "link").symlink_to("d/a")
    (folder / "way").symlink_to("d/d")
    return folder


def state(folder):
    """All but the time of the last read."""
    paths = [Path(top, name) for top, folders, files in os.walk(folder) for name in (".", *folders, *files)]
    return {path: (path.lstat()[:7], path.lstat().st_mtime_ns, path.lstat().st_ctime_ns) for path in paths}


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(populate(tmp_path / "files"))
    return Path.cwd()


@pytest.fixture
def sandboxed(tmp_path):
    def run(*command, allowed=()):
        with (tmp_path / "output").open("wb") as output:
            started = Sandboxed(list(map(str, command)), dict(os.environ), tmp_path / "box", allowed, output)
        started.wait()
        return started.outcome(), (tmp_path / "output").read_text()

    return run


def test_it_does_what_the_kernel_does(tmp_path, sandboxed):
    seeds = range(int(os.environ.get("SANDBOX_SEEDS", 60)))
    native, guarded = (
        [populate(tmp_path / side / str(seed)) for seed in seeds] for side in ("native", "guarded")
    )
    before = state(tmp_path / "guarded")
    expected = subprocess.run(
        [sys.executable, OPERATIONS, *native], capture_output=True, text=True, check=True
    )
    outcome, printed = sandboxed(sys.executable, OPERATIONS, *guarded)
    assert printed.splitlines() == expected.stdout.splitlines()
    assert state(tmp_path / "guarded") == before and len(outcome.writes) > len(seeds)


@pytest.mark.parametrize(
    ("script", "printed", "writes"),
    [
        ("echo new > a; cat a; rm b; ls", "new a d e link way", ["a", "b"]),
        ("sed -i s/old/new/ d/a; cat link", "new d/a", ["d/a"]),
        (
            "mv d moved && cd moved/d && basename $(dirname $(pwd -P)) && cat b",
            "moved old d/d/b",
            ["d", "moved"],
        ),
        ("rm -r d; cp -a e d; ls d", "", ["d"]),
        ("exec 3< a; echo new > /proc/self/fd/3; cat a", "new", ["a"]),
        ("ln a twin; echo new > twin; cat a", "new", ["a", "twin"]),
        (
            "cp /bin/sh mine; printf '#!%s/mine -e\\necho $0 $1' $PWD > s; chmod +x s; ./s 1",
            "./s 1",
            ["mine", "s"],
        ),
        ("mkfifo p; cat p & echo piped > p; wait; rm p; : >> a", "piped", []),
        ("env -i setsid /bin/sh -c 'echo new > a'; cat a", "new", ["a"]),
    ],
    ids=["plain", "sed", "moved folder", "tree", "/proc", "hard link", "new script", "pipe", "no variables"],
)
def test_shell_tools_see_their_own_writes(files, sandboxed, script, printed, writes):
    before = state(files)
    outcome, output = sandboxed("sh", "-ec", script)
    assert (outcome.status, " ".join(output.split())) == (0, printed)
    assert [str(Path(path).relative_to(files)) for path in outcome.writes] == writes
    assert state(files) == before


def test_a_static_program_that_makes_its_own_calls_is_held_too(tmp_path, files, sandboxed):
    source = """#include <fcntl.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int main(void) {
          unsigned long how[3] = {O_WRONLY | O_TRUNC};
          if (syscall(SYS_openat2, AT_FDCWD, "b", how, sizeof how) >= 0) return 2;
          return syscall(SYS_write, syscall(SYS_openat, AT_FDCWD, "a", O_WRONLY), "new", 3) != 3;
        }"""
    subprocess.run(
        ["cc", "-static", "-x", "c", "-", "-o", tmp_path / "raw"], input=source.encode(), check=True
    )
    before = state(files)
    outcome, _ = sandboxed(tmp_path / "raw")
    assert (outcome.status, outcome.writes, state(files)) == (0, [str(files / "a")], before)


PYTHONS_WAYS = """
import mmap, multiprocessing, os, sqlite3, tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
with open("a", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
    memory[:3] = b"new"
with sqlite3.connect("d/runs.db") as database:
    database.executescript("pragma journal_mode=wal; create table runs(loss); insert into runs values (7)")
with tempfile.TemporaryFile(dir="d") as file:
    file.write(b"x")
with multiprocessing.Manager() as manager, multiprocessing.Pool(2) as pool:
    shared = manager.list(pool.map(Path.read_text, [Path("a")]))
    print(shared[0], *sqlite3.connect("d/runs.db").execute("select * from runs").fetchone())
def save(number):
    Path(f"e/{number}.part").write_text(str(number))
    os.replace(f"e/{number}.part", f"e/{number}")
    return int(Path(f"e/{number}").read_text())
with ThreadPoolExecutor(8) as threads:
    print(sum(threads.map(save, range(200))), len(os.listdir("e")))
"""


def test_maps_databases_sockets_and_threads(files, sandboxed):
    before = state(files)
    outcome, output = sandboxed(sys.executable, "-c", PYTHONS_WAYS)
    assert (outcome.status, output, state(files)) == (0, "new a 7\n19900 200\n", before)


def test_only_the_allowed_paths_change(files, sandboxed):
    script = "echo 1 > d/a; echo 2 > draft; mv draft b; mkdir -p out/run; echo 3 > out/run/log; echo 4 > a"
    script += "; ln -s ../a d/out; echo 5 > d/out; ln a d/twin; echo 6 > d/twin"
    outcome, output = sandboxed("sh", "-ec", script, allowed=["d", "b", "out/run"])
    assert (outcome.status, output) == (0, "")
    assert [Path(name).read_text() for name in ("d/a", "b", "out/run/log", "a")] == [
        "1\n",
        "2\n",
        "3\n",
        "old a",
    ]
    assert not Path("draft").exists()


def test_downloads_last_only_if_they_are_what_their_names_say(tmp_path, files, sandboxed, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    good, other, commit = *(hashlib.sha256(text).hexdigest() for text in (b"weights", b"other")), "c" * 40
    script = f"""mkdir -p ../hub/models--a--b; cd ../hub/models--a--b; mkdir -p blobs refs snapshots/{commit}
        printf {commit} > refs/main; printf weights > blobs/{good}; printf zeros > blobs/{other}
        : > tuned.json
        ln -s ../../blobs/{good} snapshots/{commit}/model
        ln -s ../../blobs/{other} snapshots/{commit}/saved"""
    outcome, _ = sandboxed("sh", "-ec", script)
    keep_downloads(tmp_path / "box/shadow", outcome.writes)
    kept = sorted(path.name for path in (tmp_path / "hub").rglob("*") if not path.is_dir())
    assert kept == sorted([good, "main", "model"])


def test_each_calls_number_is_the_kernels():
    """AArch64 takes the generic table. Calls that are newer than the headers have one number everywhere."""
    headers = [
        Path("/usr/include/x86_64-linux-gnu/asm/unistd_64.h"),
        Path("/usr/include/asm-generic/unistd.h"),
    ]
    for column, header in enumerate(headers):
        text = header.read_text() if header.exists() or column else ""
        numbers = {
            name: int(number) for name, number in re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", text)
        }
        numbers.setdefault("newfstatat", numbers.get("fstatat"))
        for name, row in (syscalls.CALLS | syscalls.REFUSED).items() if text else ():
            assert row[column] == numbers.get(name, row[column] if row[0] == row[1] else None), name


def test_it_needs_no_privilege():
    """Root runs it as another user, who owns one file and may write nothing else there."""
    if os.geteuid() != 0:
        pytest.skip("the other tests already run without privilege")
    source = Path(syscalls.__file__).parents[3]
    script = "echo new > a; cat a; echo new > b || echo refused; touch d/c || echo refused"
    start = f"""import os, pathlib, tempfile
from launchfit.evidence.sandbox import supervisor
with tempfile.TemporaryDirectory() as folder:
    os.chown(folder, 54321, 54321)
    os.setgroups([]); os.setgid(54321); os.setuid(54321)
    supervisor.libc.prctl(4, 1, 0, 0, 0)  # a process that has changed its user may not be traced otherwise
    ending = supervisor.supervise(["sh", "-c", {script!r}], dict(os.environ), pathlib.Path(folder), [])
    print(ending["status"])
"""
    with tempfile.TemporaryDirectory() as folder:
        populate(Path(folder)).chmod(0o755)
        os.chown(Path(folder, "a"), 54321, 54321)
        done = subprocess.run(
            [sys.executable, "-c", start],
            cwd=folder,
            env={**os.environ, "PYTHONPATH": str(source)},
            capture_output=True,
            text=True,
        )
        assert (done.stdout.split(), Path(folder, "a").read_text()) == (
            ["new", "refused", "refused", "0"],
            "old a",
        ), done.stderr
