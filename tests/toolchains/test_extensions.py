"""`check` on PyTorch extensions, with the real headers and libraries of two releases."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from analysis import oracle
from commands.scoring import assert_as_labelled

import launchfit
from launchfit.cli import main
from launchfit.evidence.source.host import program

HERE = Path(__file__).parent
TOOLCHAINS = HERE.parents[1] / ".toolchains"
NEWEST, EARLIER = (next(TOOLCHAINS.glob(f"{name}/lib/*/site-packages")) for name in ("cuda-python", "python"))
PYTHON = TOOLCHAINS / "cuda-python/bin/python"
TENSORS, CASES = HERE / "extensions/tensors.cu", HERE / "extension-cases"
LABEL = re.compile(r"void ([\w:]+)\((.*?)\) \{.*// (.*?)(?: @ (.*))?$")


def flags(packages):
    includes = [f"-I{packages}/torch/include", f"-I{NEWEST}/nvidia/cu13/include"]
    return ["-std=c++20", "--expt-relaxed-constexpr", "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE", *includes]


def told(launch):
    limits = sorted({each.text.removeprefix("works while ").replace(",", "") for each in launch.conditions})
    return "; ".join(limits) if launch.is_conditional else launch.outcome


def driver(name, parameter, shape):
    """Tensors of the meta device have no memory, so they can be of any size."""
    tensor = f"at::empty({{{shape}}}, at::kMeta)"
    argument = f"Stable((AtenTensorHandle) new Tensor({tensor}))" if "Stable" in parameter else tensor
    run = f"int64_t n = ((int64_t)high << 16) + low; {name}({argument});"
    return f'void {name}({parameter}); extern "C" void drive_{name}(int high, int low) {{ {run} }}\n'


@pytest.mark.parametrize("packages", [NEWEST, EARLIER], ids=["2.14", "2.13"])
def test_tensors_are_read_as_they_behave(packages, tmp_path, monkeypatch):
    modules = []

    def analysed(runner, file, ir, *rest, real=program.analysed):
        modules.append(runner.store.load(ir))
        return real(runner, file, ir, *rest)

    monkeypatch.setattr(program, "analysed", analysed)
    report = launchfit.check([TENSORS], "sm_90", flags(packages))
    lines = TENSORS.read_text().splitlines()
    labels = {at: found for at, line in enumerate(lines, 1) if (found := LABEL.match(line))}
    said = {each.line: told(each) for each in report.launches}
    assert not report.problems and said.keys() == labels.keys()
    wrong = {
        label[1]: said[at]
        for at, label in labels.items()
        if (said[at] == "safe" if label[3] == "not safe" else said[at] != label[3])
    }
    assert wrong == {}

    # The very code that was read works at each limit, and fails just beyond it.
    driven = [label for label in labels.values() if label[4]]
    head = [line for line in lines if re.match(r"using|#include .*(empty|tensor)\.h", line)]
    # The loader binds data at once, and this is in a library that a build for the CPU lacks.
    head.append('extern "C" { void* _ZN3c104cuda20CUDACachingAllocator9allocatorE; }\n')
    (tmp_path / "drive.cpp").write_text(
        "\n".join([*head, *(driver(*each.group(1, 2, 4)) for each in driven)])
    )
    library = packages / "torch/lib"
    # An old-style rpath also serves the libraries that those need.
    folders = ":".join(map(str, (library, *packages.glob("nvidia/*/lib"))))
    linked = [
        f"-L{library}",
        f"-Wl,--disable-new-dtags,-rpath,{folders},--unresolved-symbols=ignore-all",
        "-ltorch_cpu",
        "-lc10",
    ]
    oracle.build(tmp_path, modules[0], "drive.cpp", oracle.RUNTIME, flags(packages)[3], *linked)
    runs = [
        (f"drive_{each[1]}", *divmod(int(each[3].split()[-1]) + beyond, 1 << 16), 1)
        for each in driven
        for beyond in (0, 1)
    ]
    seen = oracle.run(tmp_path, runs)[0]
    works = {runs[each.run]: each.broken == "ok" for each in seen}
    assert works == {run: at % 2 == 0 for at, run in enumerate(runs)}


@pytest.mark.parametrize(
    "case", json.loads((CASES / "cases.json").read_text()), ids=lambda case: case["file"]
)
def test_case(case):
    words = [word.replace("$TORCH_INCLUDE", f"{NEWEST}/torch/include") for word in case["flags"]]
    files = [CASES / name for name in (case["file"], *case.get("others", ()))]
    assert_as_labelled(case, launchfit.check(files, case["targets"], words))


def test_a_function_given_to_torch_fn_is_an_entry_point(tmp_path):
    (tmp_path / "k.cu").write_text(
        "#include <torch/library.h>\n__global__ void k() {}\n"
        "static void run(int64_t mode) { k<<<1, mode == 7 ? 2048 : 32>>>(); }\n"
        'TORCH_LIBRARY_IMPL(own, CUDA, m) { m.impl("run", TORCH_FN(run)); }\n'
    )
    report = launchfit.check([tmp_path / "k.cu"], "sm_90", flags(NEWEST))
    assert [each.rule for each in report.findings if each.severity == "error"] == ["block-dims"]


def listing(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_manuals_recipe_for_an_extension(tmp_path, monkeypatch, capsys):
    manual = (HERE.parents[1] / "docs/extensions.md").read_text()
    package = shutil.copytree(HERE.parents[1] / "examples/extension", tmp_path / "my extension")
    monkeypatch.chdir(package)
    monkeypatch.setenv("PATH", str(PYTHON.parent), prepend=":")
    before = listing(package)
    for command, shown in re.findall(r"^\$ launchfit (.*)\n((?:[^$`\n].*\n|\n)*)", manual, re.MULTILINE):
        assert listing(package) == before or "--write" not in command
        assert main(command.split()) == 0
        printed = capsys.readouterr().out.splitlines()
        assert set(shown.splitlines()) <= set(printed)
    assert listing(package).keys() == before.keys() and listing(package) != before


SETUP = """import torch
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
open("threads.h", "w").write("#define THREADS %d\\n" % ({threads}))
names = ["first", "second"] if torch.cuda.is_available() else []
setup(
    name="two",
    ext_modules=[
        CUDAExtension(name, ["launch.cu", name + ".cpp"], define_macros=[("KERNEL", name)]) for name in names
    ],
    cmdclass={{"build_ext": BuildExtension.with_options(use_ninja={ninja})}},
)
"""


def two_extensions(folder, threads, ninja):
    """Both define `start`, so they can only be read as two programs."""
    (folder / "setup.py").write_text(SETUP.format(threads=threads, ninja=ninja))
    launch = "__global__ void KERNEL() {}\nvoid go(int n) { KERNEL<<<1, n * THREADS>>>(); }\n"
    (folder / "launch.cu").write_text('#include "threads.h"\n' + launch)
    for name, factor in (("first", 4), ("second", 1)):
        (folder / f"{name}.cpp").write_text(f"void go(int);\nvoid start() {{ go({factor}); }}\n")


@pytest.mark.parametrize("ninja", [True, False])
def test_every_extension_is_read_and_the_folder_is_left_as_it_was(tmp_path, monkeypatch, ninja):
    two_extensions(tmp_path, 512, ninja)
    monkeypatch.setenv("PATH", str(TOOLCHAINS.parent / ".venv/bin"), prepend=":")
    before = listing(tmp_path)
    report = launchfit.check(package=tmp_path, python=PYTHON, targets=["sm_86", "sm_120"])
    assert not report.problems and listing(tmp_path) == before
    assert {each.kernel: each.outcome for each in report.launches} == {"first()": "fails", "second()": "safe"}
    assert [each.targets for each in report.findings] == [("sm_86", "sm_120")]


def test_a_build_that_asks_which_gpu_is_at_hand_is_read_for_each(tmp_path):
    two_extensions(tmp_path, "512 if torch.cuda.get_device_capability() >= (12, 0) else 256", False)
    report = launchfit.check(package=tmp_path, python=PYTHON, targets=["sm_86", "sm_120"])
    assert [(each.kernel, each.targets) for each in report.findings] == [("first()", ("sm_120",))]


def test_a_pytorch_that_cannot_build_for_a_gpu_is_named(tmp_path):
    two_extensions(tmp_path, 512, False)
    with pytest.raises(launchfit.LaunchfitError, match="for the CPU alone"):
        launchfit.check(package=tmp_path, python=TOOLCHAINS / "python/bin/python")


def test_a_ninja_file_that_has_lost_an_extension_is_no_pass(tmp_path):
    folder = tmp_path / "build/temp.linux"
    folder.mkdir(parents=True)
    (tmp_path / "last.cu").write_text("__global__ void k() {}\n")
    (folder / "build.ninja").write_text(
        f"rule c\n  command = nvcc -c $in -o $out\nbuild last.o: c {tmp_path}/last.cu\n"
    )
    subprocess.run(["touch", folder / "last.o", folder / "earlier.o"], check=True)
    [problem] = launchfit.check(build=tmp_path / "build", targets="sm_90").problems
    assert "earlier.o" in problem.message and "--package" in problem.message
