"""`check --changed` in a real repository."""

import subprocess

import pytest
from project.samples import write

FILES = {
    "size.h": "constexpr int kThreads = 128;\n",
    "by_header.cu": '#include "size.h"\n__global__ void __launch_bounds__(128) a(float* x) { *x = 1; }\n'
    "void run_a(float* x) { a<<<1, kThreads>>>(x); }\n",
    "callee.cu": "__global__ void __launch_bounds__(128) b(float* x) { *x = 2; }\n"
    "void run_b(float* x, int threads) { b<<<1, threads>>>(x); }\n",
    "staged.cu": "__global__ void staged(float* x) { extern __shared__ float s[]; *x = *s; }\n"
    "void run_staged(float* x) { staged<<<1, 32, 60000>>>(x); }\n",
    "main.cu": "void run_b(float*, int), run_staged(float*);\n__global__ void staged(float* x);\n"
    "int main() {\n"
    "  cudaFuncSetAttribute(staged, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000);\n"
    "  run_staged(nullptr);\n  run_b(nullptr, 64);\n}\n",
    "old_fault.cu": "__global__ void c(float* x) { *x = 3; }\nvoid run_c(float* x) { c<<<1, 2048>>>(x); }\n",
}
SOURCES = [name for name in FILES if name.endswith(".cu")]


def commit_all():
    for words in (["init", "-q"], ["add", "."], ["commit", "-q", "-m", "start"]):
        subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *words], check=True)


@pytest.fixture
def changed(tmp_path, monkeypatch, check):
    def after(name="size.h", old="", new="", revision="HEAD"):
        write(tmp_path, {name: FILES.get(name, "").replace(old, new, 1)})
        return check(*SOURCES, "-t", "sm_90", f"--changed={revision}")

    monkeypatch.chdir(tmp_path)
    write(tmp_path, FILES)
    commit_all()
    return after


def test_with_no_change_every_file_is_left_out_and_counted(changed):
    done = changed()
    assert (done.status, done.found) == (0, [])
    assert "reaches them: 5" in done.err


@pytest.mark.parametrize(
    ("edit", "file"),
    [
        (("size.h", "128", "256"), "by_header.cu"),
        (("main.cu", "64", "256"), "callee.cu"),
        (("main.cu", FILES["main.cu"].splitlines()[3], ""), "staged.cu"),
    ],
    ids=["a header", "a caller", "a deleted opt-in"],
)
def test_a_fault_that_a_change_causes_in_another_file_is_found(changed, edit, file):
    assert [place for _, place, _ in changed(*edit).found] == [file]


def test_a_changed_build_file_keeps_every_file(changed):
    done = changed("Makefile", "", "all:\n")
    assert done.found == [("block-dims", "old_fault.cu", 2)]
    assert "since Makefile has changed" in done.err


def test_an_unknown_revision_is_an_error(changed):
    done = changed(revision="--nothing")
    assert done.status == 2
    assert "cannot ask git" in done.err


BUILD = [
    {"directory": ".", "file": "k.cu", "command": "nvcc -arch=sm_90 --options-file outer.rsp -c k.cu"},
    {"directory": ".", "file": "main.cpp", "command": "g++ -include forced -Ifirst -Isecond -c main.cpp"},
]
PROJECT = {
    "k.cu": "__global__ void __launch_bounds__(MOST) k(float* x) { *x = 1; }\n"
    "void run(float* x, int threads) { k<<<1, threads>>>(x); }\n",
    "main.cpp": "#define NAME <more.h>\n#include NAME\n"
    "void run(float*, int);\nint main() { run(0, BASE + MORE); }\n",
    "forced": "#define BASE 256\n",
    "fits.h": "#define MORE 0\n",
    "second/more.h": "#define MORE 1\n",
    "outer.rsp": "-optf inner.rsp",
    "inner.rsp": "-DMOST=256",
    "ci.toml": 'build = "db.json"\ntargets = ["sm_90"]\n',
    "db.json": BUILD,
    "notes.txt": "",
}


def relink(path, to):
    path.unlink()
    path.symlink_to(to)


@pytest.mark.parametrize(
    ("change", "status"),
    [
        (lambda at: write(at, {"notes.txt": "run k", "new.txt": ""}), 0),
        (lambda at: write(at, {"forced": "#define BASE 512\n"}), 1),
        (lambda at: write(at, {"fits.h": "#define MORE 1\n"}), 1),
        (lambda at: relink(at / "first/more.h", "../second/more.h"), 1),
        (lambda at: (at / "first/more.h").unlink(), 1),
        (lambda at: write(at, {"inner.rsp": "-DMOST=128"}), 1),
        (lambda at: write(at, {"ci.toml": PROJECT["ci.toml"] + 'cuda-flags = ["-UMOST", "-DMOST=64"]'}), 1),
    ],
    ids=[
        "unrelated",
        "forced include",
        "past a link",
        "switched link",
        "deleted header",
        "options",
        "settings",
    ],
)
def test_each_way_to_change_what_is_compiled_is_seen(tmp_path, monkeypatch, check, change, status):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, PROJECT)
    (tmp_path / "first").mkdir()
    (tmp_path / "first/more.h").symlink_to("../fits.h")
    commit_all()
    change(tmp_path)
    done = check("--config", "ci.toml", "--changed")
    assert done.status == status
    assert ("files left out" in done.err) == (status == 0)


def test_an_opt_in_that_a_macro_switches_off_is_missed_in_another_file(tmp_path, monkeypatch, check):
    monkeypatch.chdir(tmp_path)
    main = (
        FILES["main.cu"]
        .replace("  cudaFunc", "#if LARGE\n  cudaFunc")
        .replace("  run_staged", "#endif\n  run_staged")
    )
    write(
        tmp_path,
        {"staged.cu": FILES["staged.cu"], "main.cu": '#include "on.h"\n' + main, "on.h": "#define LARGE 1\n"},
    )
    commit_all()
    write(tmp_path, {"on.h": "#define LARGE 0\n"})
    assert check("staged.cu", "main.cu", "-t", "sm_90", "--changed").found == [
        ("shared-memory", "staged.cu", 2)
    ]
