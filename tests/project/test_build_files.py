"""Reading a build. Nothing here compiles."""

import json
import shlex
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from project.samples import tree, write

from launchfit.commands.check.sources import gather_sources
from launchfit.commands.check.targets import build_targets
from launchfit.errors import LaunchfitError
from launchfit.evidence.compilers.environment import with_environment
from launchfit.evidence.compilers.flags import read_flags
from launchfit.project.commands import Entry, compile_command
from launchfit.targets import select


def sources(here, *entries, names=(), flags=()):
    listed = [{"directory": str(here / "build"), **entry} for entry in entries]
    write(here, {"build/compile_commands.json": listed})
    return gather_sources(names, "build", flags)


def flags_of(source):
    return read_flags(source.flags, source.folder)


FORMS = {
    "cmake with make": {
        "command": '/cuda/bin/nvcc -forward-unknown-to-host-compiler --options-file "k dir/includes.rsp" '
        '"--generate-code=arch=compute_90,code=[compute_90,sm_90]" -x cu -c "../my src/k.cu" -o k.cu.o'
    },
    "old cmake": {
        "command": r"cd sub && cd .. && /cuda/bin/nvcc -I../inc\ dir -DN=4 -arch=sm_90 -x cu "
        "-c '../my src/k.cu' -o k.o && /cuda/bin/nvcc -M k.cu -MT k.o -o k.d"
    },
    "meson": {
        "command": "ccache /cuda/bin/nvcc '-I../inc dir' -DN=4 -arch=sm_90 -MD -MQ k.cu.o -MF k.cu.o.d "
        "-o k.cu.o -c '../my src/k.cu'"
    },
    "bear": {
        "arguments": ["/cuda/bin/nvcc", "-c", "@k dir/includes.rsp", "-arch", "sm_90", "../my src/k.cu"]
    },
    "launchers": {
        "command": ": && env CC=/usr/bin/gcc /opt/sccache /cuda/bin/nvcc '@k dir/all.rsp' > log 2>&1 && :"
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_compile(here, form):
    write(
        here / "build/k dir",
        {
            "includes.rsp": '\ufeff-I"../inc dir"\r\n-DN=4\r\n',
            "all.rsp": '-optf "k dir/includes.rsp" -arch=sm_90 -c "../my src/k.cu"',
        },
    )
    listed = sources(here, {"file": "../my src/k.cu", **FORMS[form]})
    [source] = listed.found
    assert (source.path, source.compiler, listed.problems) == (f"{here}/my src/k.cu", "/cuda/bin/nvcc", [])
    flags = flags_of(source)
    assert [each for each in flags.kept if "forward" not in each] == ["-I../inc dir", "-DN=4"]
    assert (flags.native, flags.portable) == (("sm_90",), ("sm_90",))


@pytest.mark.parametrize(
    ("command", "vendor"),
    [
        ("nvcc -x cu -c a.cpp", "nvidia"),
        ("nvcc -c a.cpp", None),
        ("nvcc -dlink -o link.o a.cu.o", None),
        ("clang++-19 -c a.cu", "nvidia"),
        ("clang++ -xcuda -c a.cc", "nvidia"),
        ("/opt/rocm/llvm/bin/clang++ -x hip --offload-arch=gfx90a -c a.cu", "amd"),
        ("amdclang++ -c a.hip", "amd"),
        ("hipcc -c a.cpp", "amd"),
        ("hipcc -x c++ -c a.cpp", None),
        ("hipcc -c a.c", None),
        ("g++ -I/opt/nvcc -c a.cpp", None),
        ("/kokkos/bin/nvcc_wrapper -arch=sm_80 -c a.cpp", "nvidia"),
        ("/kokkos/bin/nvcc_wrapper --host-only -c a.cpp", None),
        ("c++ -DKOKKOS_DEPENDENCE -arch=sm_80 -c a.cpp", "nvidia"),
        ("c++ -DKOKKOS_DEPENDENCE -c a.cpp", None),
    ],
)
def test_which_commands_build_device_code(here, command, vendor):
    other = {"file": "z.cu", "command": "nvcc -c z.cu"}
    listed = sources(here, {"file": command.split()[-1], "command": command}, other)
    assert [each.built_for for each in listed.found[:-1]] == [vendor] * bool(vendor)
    assert not listed.problems


def test_a_device_file_with_an_unknown_compiler_is_never_passed_in_silence(here):
    listed = sources(
        here,
        {"file": "a.cu", "command": "nvcc -c a.cu"},
        {"file": "a.cu", "arguments": ["gcc", "-E", "-x", "c++", "a.cu", "-c"]},
        {"file": "b.cu", "command": "mystery -c b.cu"},
        {"file": "c.cu", "command": "nvcc -c 'c.cu"},
        {"file": "d.cu", "command": "nvcc @gone.rsp"},
        {"file": "e.cu", "command": "mystery e.cu -o app"},
        {"file": "f.cc", "command": "mpicxx -x hip -c f.cc"},
    )
    said = {each.file[-4:]: each.message for each in listed.problems}
    assert len(listed.found) == 1 and sorted(said) == ["b.cu", "c.cu", "d.cu", "e.cu", "f.cc"]
    assert "none of nvcc" in said["b.cu"] and "quotation" in said["c.cu"] and "gone.rsp" in said["d.cu"]


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ("-Xcompiler=-fPIC,-MMD,-MF,a.d,-O2", "-Xcompiler -fPIC,,,-O2"),
        ("-Xcompiler -MD -Xcompiler -MF -Xcompiler a.d -DA", "-DA"),
        ("--compiler-options '-fPIC -save-temps'", "--compiler-options -fPIC"),
        ("-Wp,-MD,a.d -MFa.d -oa.o --keep -keep-dir k -ftime-trace -DA", "-DA"),
        ("--generate-dependencies-with-compile --dependency-output a.d -DA", "-DA"),
        ("-Xclang -include-pch -Xclang a.pch -Xclang -include -Xclang a.h", "-Xclang -include -Xclang a.h"),
        ("-t4 -t0 -t=2 --threads 8 --jobserver -parallel-jobs=4 --offload-jobs=2 -DA", "-DA"),
        ("--run --run-args a,b -link -lib --optix-ir -objtemp -fdevice-syntax-only -o./app -DA", "-DA"),
        ("--genco --hipcc-func-supp --amdhsa-code-object-version=5", "-mcode-object-version=5"),
        ("-dc -Xptxas -O2 -maxrregcount=64", "-rdc=true -Xptxas -O2 -maxrregcount=64"),
    ],
)
def test_flags_that_write_files_are_dropped(written, kept):
    assert read_flags(shlex.split(written), ".").kept == tuple(shlex.split(kept))


@pytest.mark.parametrize(
    "command",
    ["nvcc_wrapper -ccbin=/opt/g++", "/opt/g++", "kokkos_launch_compiler /k/nvcc_wrapper /opt/g++ /opt/g++"],
)
def test_kokkos_files_get_the_flags_that_its_wrapper_gives_nvcc(here, command):
    line = f"{command} -DKOKKOS_DEPENDENCE -std=gnu++17 -pedantic -fopenmp -arch=sm_80 -o a.o -c a.cpp"
    [source] = sources(here, {"file": "a.cpp", "command": line}).found
    kept = "-forward-unknown-to-host-compiler -ccbin=/opt/g++ -DKOKKOS_DEPENDENCE -std=c++17 -fopenmp"
    assert (source.compiler, sorted(flags_of(source).kept)) == ("nvcc", sorted(kept.split()))


@pytest.mark.parametrize(
    ("compiler", "flags", "expected"),
    [
        ("nvcc", ["-DB"], ["-ccbin=g++-12", "-DA", "-DB", '-DC="c d"']),
        ("nvcc", ["-DA", "-ccbin", "g++"], ["-DA", "-ccbin", "g++", '-DC="c d"']),
        ("/rocm/bin/hipcc", ["-DB"], ["--offload-arch=gfx90a", "-DB", "-DC=c d"]),
        ("clang++", ["-DB"], ["-DB"]),
    ],
)
def test_each_compiler_reads_its_own_variables(compiler, flags, expected):
    variables = {"NVCC_PREPEND_FLAGS": " -DA", "NVCC_APPEND_FLAGS": '-DC="c d"', "NVCC_CCBIN": "g++-12"}
    variables |= {"HIPCC_COMPILE_FLAGS_APPEND": '-DC="c d"', "HCC_AMDGPU_TARGET": "gfx90a"}
    assert with_environment(compiler, flags, variables) == tuple(expected)


def test_a_variable_that_the_command_sets_is_among_its_flags(here):
    [source] = sources(here, {"file": "a.cu", "command": "NVCC_APPEND_FLAGS='-DA -DB' nvcc -c a.cu"}).found
    assert flags_of(source).kept == ("-DA", "-DB")


def test_names_narrow_a_build(here):
    write(here, {"src/a.cu": "", "src/deep/b.cu": "", "src/a.cuh": "", "srcs/c.cu": ""})
    (here / "link").symlink_to("src")
    entries = [
        {"file": f"../{name}", "command": f"nvcc -c ../{name}"}
        for name in ("src/a.cu", "src/deep/b.cu", "srcs/c.cu")
    ]

    def chosen(*names):
        listed = sources(here, *entries, names=names)
        return [each.path[-4:] for each in listed.found], [each.message for each in listed.problems]

    assert chosen("src") == (["a.cu", "b.cu"], [])
    assert chosen("link/a.cu", "gone.cu") == (["a.cu"], ["no such file"])
    assert "name a file that includes it" in chosen("src/a.cuh")[1][0]


def test_typed_include_folders_start_from_the_working_folder(here):
    [source] = sources(
        here, {"file": "a.cu", "command": "nvcc -Iown -c a.cu"}, flags=("-Ia", "-I", "b")
    ).found
    assert flags_of(source).kept == ("-Iown", f"-I{here}/a", "-I", f"{here}/b")


PYTORCH_NINJA = """\
ninja_required_version = 1.3
cxx = c++
nvcc = ccache /usr/local/cuda/bin/nvcc
cuda_cflags = '-I/my env/include' -c
cuda_post_cflags = --compiler-options ''"'"'-fPIC'"'"'' -gencode=arch=compute_86,code=sm_86 --threads 4

rule compile
  command = $cxx -MMD -MF $out.d -c $in -o $out
rule cuda_compile
  depfile = $out.d
  deps = gcc
  command = $nvcc -MD -MF $out.d $cuda_cflags -c $in -o $out $cuda_post_cflags
rule link
  command = $cxx $in -shared -o $out

build op.o: compile /my$ ext/op.cpp
build op.cuda.o: cuda_compile /my$ ext/op.cu
build op.so: link op.o op.cuda.o
"""


def test_a_pytorch_extension_is_found_below_its_build_folder(here):
    write(here, {"build/temp.linux-x86_64-cpython-311/build.ninja": PYTORCH_NINJA})
    before = tree("build")
    [source] = gather_sources((), "build", ()).found
    assert (source.path, source.compiler) == ("/my ext/op.cu", "/usr/local/cuda/bin/nvcc")
    assert flags_of(source)[:2] == (("-I/my env/include", "--compiler-options", "'-fPIC'"), ("sm_86",))
    assert tree("build") == before


@pytest.mark.parametrize(
    ("name", "data", "said"),
    [
        ("other.txt", b"", "CMAKE_EXPORT_COMPILE_COMMANDS"),
        ("compile_commands.json", b"", "not a compilation database"),
        ("compile_commands.json", b"[]", "no CUDA or HIP file"),
        ("compile_commands.json", b'[{"file": "a.cu"}]', "directory"),
        ("compile_commands.json", b'[{"file": "a\\u0000.cu", "directory": "."}]', "NUL"),
        ("compile_commands.json", b'[{"x": ' + b"[" * 100_000, "not a compilation database"),
        ("compile_commands.json", "[]".encode("utf-16"), "UTF-8"),
        ("compile_commands.json", rb'[{"file": "a.cu", "directory": "C:\\src"}]', "written on Windows"),
        ("compile_commands.json", b'[{"file": "D:/src/a.cu", "directory": "."}]', "written on Windows"),
        ("build.ninja", b"build a: nothing", "unknown build rule"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_build_gets_a_message(here, check, name, data, said):
    (here / name).write_bytes(data)
    done = check("-p", ".")
    assert done.status == 2 and said in done.err


def test_a_database_with_a_bom_and_a_relative_directory(here):
    entry = {"directory": "..", "file": "a.cu", "command": "tools/nvcc -c a.cu"}
    write(here, {"out/db.json": "\ufeff" + json.dumps([entry], indent=1).replace("\n", "\r\n")})
    [source] = gather_sources((), "out/db.json", ()).found
    assert (source.path, source.compiler) == (f"{here}/a.cu", f"{here}/tools/nvcc")


TEXT = st.text(" \t\n\\'\"&;|<>$=@/cdnvé")


@given(st.lists(TEXT.map("-D{}".format)), TEXT)
def test_quoted_words_come_back_whole(words, noise):
    assert compile_command(Entry("/", "a.cu", shlex.join(["ccache", "nvcc", *words]))).words == tuple(words)
    with suppress(LaunchfitError):
        compile_command(Entry("/", "a.cu", noise))


@pytest.mark.parametrize(
    ("flags", "others", "expected"),
    [
        ("-arch=sm_100", (), "sm_100 sm_103 sm_110 sm_120 sm_121"),
        ("-gencode=arch=compute_120a,code=sm_120a", (), "sm_120a sm_121a"),
        ("-gencode=arch=compute_90a,code=sm_90a", ("sm_80",), "sm_90a"),
        (
            "-gencode=arch=compute_110,code=compute_110 -gencode=arch=compute_130,code=sm_130",
            (),
            "sm_110 sm_120 sm_121",
        ),
        ("--offload-arch=gfx1151:xnack-", (), "gfx1151 gfx1200 gfx1201"),
        ("--offload-arch=gfx12-generic", (), "gfx1200 gfx1201"),
        ("--offload-arch=gfx90a,gfx1153 --no-offload-arch=gfx90a", (), "gfx1153 gfx1200 gfx1201"),
        ("-arch=sm_75 -arch=sm_120", (), "sm_120 sm_121"),
    ],
)
def test_default_targets_are_the_builds_and_newer(flags, others, expected):
    read, notices = read_flags(flags.split(), "."), []
    chosen = build_targets("amd" if read.is_hip else "nvidia", (), read, {*read.native, *others}, notices)
    assert " ".join(each.target.name for each in chosen) == expected
    assert bool(notices) == bool(others or "130" in flags or "120a" in flags or "generic" in flags)


@pytest.mark.parametrize(
    ("built", "others", "asked", "expected"),
    [
        ("90 120a", "", "h100,rtx5090,sm_121", "sm_90 sm_120a sm_121a"),
        ("90a 100f", "", "sm_89,sm_90,sm_103,sm_120", "sm_89 sm_90a sm_103f sm_120"),
        ("120a 120", "", "sm_120,sm_121", "sm_120 sm_121"),
        ("120 121a", "", "sm_120,sm_121", "sm_120 sm_121a"),
        ("80 120a", "", "sm_120,sm_120a,sm_120f", "sm_120a sm_120f"),
        ("90a", "80", "sm_80,sm_90,sm_120", "sm_90a"),
        ("90a", "80", "sm_120", ""),
    ],
)
def test_a_gpu_is_checked_as_the_build_compiles_for_it(built, others, asked, expected):
    read = read_flags([f"-gencode=arch=compute_{name},code=sm_{name}" for name in built.split()], ".")
    whole_build = {f"sm_{name}" for name in (*built.split(), *others.split())}
    chosen = build_targets("nvidia", select([asked]), read, whole_build, [])
    assert " ".join(each.target.name for each in chosen) == expected


def test_a_compile_that_meson_runs_as_a_custom_target(here):
    database = [{"directory": str(here / "build"), "file": "../m.cpp", "command": "c++ -c ../m.cpp"}]
    rules = "rule CUSTOM_COMMAND\n command = $COMMAND\nbuild k.o: CUSTOM_COMMAND ../k.cu\n"
    files = {
        "build/compile_commands.json": json.dumps(database),
        "build/build.ninja": f"{rules} COMMAND = nvcc -DWIDE -c ../k.cu -o k.o\n",
    }
    write(here, files)
    sources = gather_sources([], "build", ())
    assert [(each.path, "-DWIDE" in each.flags) for each in sources.found] == [(str(here / "k.cu"), True)]
    assert [each.file for each in sources.host] == [str(here / "m.cpp")]
