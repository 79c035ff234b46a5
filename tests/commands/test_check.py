"""`launchfit check` and `doctor` as users meet them."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest
from project.samples import wait_until
from targets.toolkit import CUDA

import launchfit
from launchfit.cli import main
from launchfit.cli.check import progress_bar
from launchfit.evidence.compilers.clang import find_clang
from launchfit.jobs import process

EXAMPLE = Path(__file__).parent.parent.parent / "examples/transform.cu"
TOO_WIDE = """\
#include "size.h"
__global__ void __launch_bounds__(256) clear(float* p) { p[threadIdx.x] = 0; }
void run(float* p) { clear<<<1, THREADS>>>(p); }
"""
PORTABLE = """\
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
template <int N> __global__ void __launch_bounds__(256) clear(float* p) { p[threadIdx.x] = N; }
template <int N> void run(float* p, int n) { clear<N><<<1, n>>>(p); }
template void run<1>(float*, int);
template void run<2>(float*, int);
"""


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*words, files=None):
        for name, text in (files or {}).items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
        status = main(["check", *words])
        return status, *capsys.readouterr()

    return run


def test_the_message_has_the_line_the_arithmetic_and_the_fix(check):
    status, out, _ = check("t.cu", "-t", "h100,RTX 5090", files={"t.cu": EXAMPLE.read_text()})
    lines = out.splitlines()
    assert (status, lines[0]) == (1, "error[registers]: transform cannot launch on sm_120")
    assert lines[1].startswith("  --> t.cu:26")
    assert lines[2][lines[3].index("^") : lines[3].rindex("^") + 1] == "threads"
    assert "so at most 384 threads fit" in out
    assert "help: add __launch_bounds__(512) at t.cu:8; that leaves 128 registers a thread" in lines
    assert "1 error; 1 launch: 0 proved safe, 1 failing, 0 unknown" in lines


def test_one_report_for_both_vendors_with_instantiations_folded(check):
    words = "p.cu", "-t", "sm_80,gfx942", "--format", "json"
    status, out, _ = check(*words, files={"p.cu": PORTABLE})
    summary = json.loads(out)["summary"]
    assert (status, summary["safe"], summary["unknown"], summary["conditional"]) == (0, 0, 2, 2)
    assert check(*words, "--fail-on", "unknown")[0] == 1
    assert json.loads(check(*words, "--block", "clear=256")[1])["summary"]["safe"] == 2
    status, out, _ = check(*words, "--block", "clear=512")
    [finding] = json.loads(out)["findings"]
    assert (status, finding["targets"], len(finding["instantiations"])) == (1, ["sm_80", "gfx942"], 2)
    table = check("p.cu", "-t", "sm_80,gfx942", "--full")[1].splitlines()
    assert table[0].split() == ["kernel", "written", "sm_80", "gfx942"]
    assert table[1].count("(256)") == 3


def test_the_cache_notices_a_header_a_flag_and_a_compiler(check, monkeypatch):
    started = []
    start = process._start
    monkeypatch.setattr(
        process, "_start", lambda command, *rest: started.append(command) or start(command, *rest)
    )

    def status(*words, files=None):
        started.clear()
        return check("k.cu", "-t", "sm_80", *words, "--", "-I", "near", "-I", "far", files=files)[0]

    def compilers():
        return {command[0] for command in started if Path(command[0]).name == "cicc"}

    header = "#ifndef THREADS\n#define THREADS {}\n#endif\n"
    assert status(files={"k.cu": TOO_WIDE, "far/size.h": header.format(256)}) == 0
    assert compilers()
    assert (status(), compilers()) == (0, set())
    assert status("--cuda-flags=-DTHREADS=512") == 1
    assert status(files={"far/size.h": header.format(512)}) == 1
    assert status(files={"near/size.h": header.format(128)}) == 0
    other = Path(shutil.copy(CUDA / "bin/nvcc.profile", "nvcc.profile"))
    other.write_text(other.read_text().replace("$(_HERE_)", str(CUDA / "bin")) + "\nCUDAFE_FLAGS += -w\n")
    shutil.copy(CUDA / "bin/nvcc", "nvcc")
    assert status("--compiler", "./nvcc") == 0
    assert compilers()


def test_a_file_as_windows_saves_it_in_a_folder_with_spaces(check):
    name = "my $(kernels)/K é.CU"
    text = "\ufeff" + TOO_WIDE.replace("\n", "\r\n")
    files = {name: text, "my $(kernels)/size.h": "\ufeff#define THREADS 512\r\n"}
    status, out, _ = check(name, "-t", "SM_80", "--format", "json", files=files)
    [finding] = json.loads(out)["findings"]
    assert (status, finding["file"], finding["line"], finding["related"][0]["line"]) == (1, name, 3, 2)


def test_each_bad_file_gets_its_message_and_the_good_one_is_reported(check):
    files = {
        "typo.cu": "__global__ void k(int* p) { *p = nowhere; }\n",
        "wide.cu": TOO_WIDE.encode("utf-16"),
        "k.cu": TOO_WIDE,
        "size.h": "#define THREADS 512\n",
    }
    status, out, err = check("gone.cu", "typo.cu", "wide.cu", "k.cu", "-t", "sm_80,sm_60", files=files)
    assert (status, out.partition(":")[0]) == (2, "error[exceeds-bound]")
    for message in ("gone.cu: no such file", '"nowhere" is undefined', "UTF-16", "cannot build for sm_60"):
        assert err.count(message) == 1


def test_an_unknown_target(check):
    status, out, err = check("k.cu", "-t", "sm_122", files={"k.cu": TOO_WIDE})
    assert (status, out, err.count("\n")) == (2, "", 1)


def test_a_missing_nvcc(check, monkeypatch):
    monkeypatch.setenv("LAUNCHFIT_NVCC", "/nowhere/nvcc")
    status, _, err = check("k.cu", files={"k.cu": TOO_WIDE})
    assert status == 2
    assert "/nowhere/nvcc does not exist" in err


def test_without_hip_the_nvidia_targets_are_still_reported(check, monkeypatch, tmp_path):
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    status, out, err = check("p.cu", "-t", "sm_80,gfx942", "--block", "clear=512", files={"p.cu": PORTABLE})
    assert status == 2
    assert "cannot launch on sm_80\n" in out
    assert "hip-headers.sh" in err


def test_clang_as_the_cuda_compiler(check):
    source = TOO_WIDE.replace("(256)", "(256, 1, 4)")
    files = {"k.cu": source, "size.h": "#define THREADS 512\n"}
    compiler = str(find_clang().path)
    status, out, _ = check(
        "k.cu", "-t", "sm_80,sm_90", "--compiler", compiler, "--format", "json", files=files
    )
    found = {each["rule"]: each["targets"] for each in json.loads(out)["findings"]}
    assert (status, found) == (1, {"exceeds-bound": ["sm_80", "sm_90"], "bound-ignored": ["sm_80"]})


def test_a_bound_that_is_frozen_into_ptx_is_judged_on_the_gpu_that_compiles_it(check):
    source = "__global__ void __launch_bounds__(256, BLOCKS) k(float* p) { *p = 0; }\n"
    source = f"#if __CUDA_ARCH__ == 800\n#define BLOCKS 8\n#else\n#define BLOCKS 4\n#endif\n{source}"
    assert "no findings" in check("k.cu", "-t", "sm_120", files={"k.cu": source})[1]
    out = check("k.cu", "-t", "sm_120", "--", "-arch=sm_80")[1]
    assert "warning[bound-ignored]" in out
    assert "in PTX for compute_80" in out


def processes_with(word):
    found = subprocess.run(
        ["grep", "-las", word, *map(str, Path("/proc").glob("[0-9]*/environ"))], capture_output=True
    )
    return [Path(os.fsdecode(path)).parent for path in found.stdout.split()]


def runs_cicc(folder):
    return subprocess.run(["grep", "-qs", "cicc", folder / "comm"]).returncode == 0


def test_ctrl_c_leaves_no_compiler_and_a_sound_cache(check, tmp_path):
    (tmp_path / "t.cu").write_text(EXAMPLE.read_text() + f"int unique_{os.getpid()};\n")
    mark = f"MARK={tmp_path}"
    env = {**os.environ, "MARK": str(tmp_path)}
    command = [sys.executable, "-m", "launchfit", "check", "t.cu", "-t", "sm_120"]
    listens = partial(signal.signal, signal.SIGINT, signal.default_int_handler)
    child = subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True, preexec_fn=listens)
    while not any(map(runs_cicc, processes_with(mark))):
        assert child.poll() is None
        time.sleep(0.02)
    child.send_signal(signal.SIGINT)
    assert (child.communicate()[1].splitlines()[-1], child.returncode) == ("launchfit: interrupted", 130)
    assert processes_with(mark) == []
    assert check(*command[4:])[0] == 1


def test_doctor_names_the_cost_and_the_cure(monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    assert main(["doctor"]) == 0
    out = capsys.readouterr().out
    assert out.startswith("ok       nvcc: 13.")
    assert "missing  HIP: without it, `check` and `fix` cannot judge AMD targets" in out
    assert "hip-headers.sh" in out


def test_a_log_goes_on_during_a_long_step_and_counts_files_where_it_has_them(monkeypatch, capsys):
    monkeypatch.setattr("launchfit.cli.check._LOG_SECONDS", 0.01)
    steps = {("parsing a.cu", 1, 2): "parsing a.cu (1 of 2 files done)", ("timing", 0, 0): "timing"}
    with progress_bar() as progress:
        for step, line in steps.items():
            progress(*step)
            wait_until(lambda line=line: f"launchfit: {line}\n" in capsys.readouterr().err)


def test_why_explains_a_launch_whose_statement_starts_on_an_earlier_line(tmp_path, capsys):
    (source := tmp_path / "k.cu").write_text(
        "__global__ void k(int* x) { *x = 1; }\nvoid f(int* x) {\n  k<<<3, 32>>>(x);\n  k\n    <<<7, "
        "32>>>(x);\n}\n"
    )
    main(["check", str(source), "-t", "sm_90", "--why", f"{source}:5"])
    said = capsys.readouterr().out
    assert "grid.x = 7" in said and "grid.x = 3" not in said


def test_a_runtime_call_writes_only_its_own_member_of_a_table(tmp_path):
    (source := tmp_path / "k.cu").write_text("""
__global__ void k(int* x) { *x = 1; }
struct Device { size_t free, total; int threads; };
void kept(int* x, int at) {
  Device table[4] = {{0, 0, 32}, {0, 0, 64}, {0, 0, 128}, {0, 0, 256}};
  cudaMemGetInfo(&table[at & 3].free, &table[at & 3].total);
  k<<<1, table[3].threads>>>(x);
  k<<<1, table[3].total + 1>>>(x);
}
""")
    report = launchfit.check(source, "sm_90")
    assert [launch.outcome for launch in report.launches] == ["safe", "unknown"]


@pytest.mark.parametrize(
    ("flags", "guard"), [([], "OWN_ASSERT(rows <= 65535);"), (["-DNDEBUG"], "if (rows > 65535) abort();")]
)
def test_a_guard_is_no_assertion_that_the_build_compiles_out(tmp_path, flags, guard):
    (tmp_path / "k.cu").write_text(
        "#include <cassert>\n#define OWN_ASSERT(x) assert(x)\n__global__ void k(int* x) { *x = 1; }\n"
        "void f(int* x, int rows) {\n  OWN_ASSERT(rows > 0);\n  k<<<dim3(1, rows), 32>>>(x);\n}\n"
    )
    [condition] = launchfit.check(tmp_path / "k.cu", "sm_90", flags).launches[0].conditions
    assert condition.guard == guard


def test_a_guard_has_the_projects_idiom_and_a_baseline_accepts_its_limit(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "third_party").mkdir()
    for header, macro in (("third_party/lib.h", "LIB_ASSERT"), ("own.h", "OWN_CHECK")):
        (tmp_path / header).write_text(
            f"#include <cstdlib>\n#define {macro}(x) if (!(x)) abort()\n"
            f"inline void use_{macro}(int n) {{ {macro}(n > 0); }}\n"
        )
    (tmp_path / "k.cu").write_text(
        '#include "third_party/lib.h"\n#include "own.h"\n__global__ void k(int* x) { *x = 1; }\n'
        "void f(int* x, int rows) {\n  k<<<dim3(1, rows), 32>>>(x);\n}\n"
    )
    [condition] = launchfit.check("k.cu", "sm_90").launches[0].conditions
    assert condition.guard == "OWN_CHECK(rows <= 65535);"

    words = ["check", "k.cu", "-t", "sm_90", "--baseline", "accepted.json", "--fail-on", "unknown"]
    assert (main([*words, "--update-baseline"]), main(words)) == (0, 0)
    capsys.readouterr()
    (tmp_path / "k.cu").write_text((tmp_path / "k.cu").read_text().replace("(1, rows)", "(1, 2 * rows)"))
    assert main(words) == 1
