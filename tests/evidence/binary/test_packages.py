"""Environments, wheels and conda packages: a row for each package."""

import json

import pytest
from evidence.binary import samples, writers
from evidence.binary.writers import distribution, kernel, library, module, tarred, zipped

import launchfit as lf

K = kernel("k")
SITE = "my env/lib/python3.12/site-packages"
NEW = library(module("sm_80 sm_120", K, toolkit=128))
OLD = library(module("sm_80", K, toolkit=118))


def rows(report):
    assert not report.problems
    return {(each.name, each.version): list(each.coverage.values()) for each in report.packages}


@pytest.fixture
def install(save):
    def write(name, version, members):
        for path, data in distribution(name, version, members).items():
            save(f"{SITE}/{path}", data)

    return write


@pytest.fixture
def environment(install):
    rocm = writers.bundle({"hipv4-amdgcn-amd-amdhsa--gfx942": samples.code_object("gfx942")})
    install("both", "2.0", {"both/lib_cuda128.so": NEW, "both/lib_rocm64.so": library(hip_fatbin=rocm)})
    install("old-ops", "0.1", {"shared/old, one.so": OLD})
    install("portable", "3", {"shared/p.so": library(module("sm_80 compute_80", K))})
    install("mixed", "1", {"mixed/a.so": NEW, "mixed/b.so": OLD})
    install("pure", "9", {"pure/__init__.py": b"", "pure/host.so": library(rodata=b"x")})


@pytest.mark.parametrize("path", ["my env", SITE, SITE + "/"])
def test_an_environment_has_a_row_for_each_package_with_gpu_code(environment, path):
    report = lf.inspect(path, targets="a100,rtx5090,mi300x")
    assert rows(report) == {
        ("both", "2.0"): ["native", "native", "native"],
        ("mixed", "1"): ["native", "partial", "none"],
        ("old-ops", "0.1"): ["native", "none", "none"],
        ("portable", "3"): ["native", "jit", "none"],
    }
    assert report.coverage == {"sm_80": "native", "sm_120": "partial", "gfx942": "partial"}


def test_the_table_comes_first_and_says_what_to_do(environment, cli):
    result = cli("inspect", "my env", "-t", "rtx5090")
    assert result.status == 1
    verdict, _, *rows = result.out.splitlines()
    assert verdict.startswith("On sm_120 it runs in part: install a build of mixed, old-ops with sm_120")
    assert [row.split() for row in rows[:5]] == [
        ["package", "version", "sm_120", "driver"],
        ["both", "2.0", "yes", "570"],
        ["mixed", "1", "partly", "570"],
        ["old-ops", "0.1", "no", "-"],
        ["portable", "3", "yes", "570"],
    ]
    assert "portable starts slowly on sm_120" in result.out
    assert "update to driver 570" in cli("inspect", "my env", "-t", "rtx5090", "--driver", "550").out
    assert "old-ops" in cli("inspect", "my env", "--format", "markdown").out


def test_one_package_for_a_vendor_does_not_answer_for_the_others(environment, cli):
    result = cli("inspect", SITE, "-t", "mi300x", "--coverage", "--format", "json")
    assert result.status == 1
    assert {finding["message"].split()[0] for finding in result.json["findings"]} == {
        "mixed",
        "old-ops",
        "portable",
    }
    assert all("ROCm" in each["help"] and "--offload" not in each["help"] for each in result.json["findings"])


def test_builds_of_one_package_for_each_vendor_cover_each_other(save):
    rocm = samples.code_object("gfx942")
    save("dist/a.whl", zipped(distribution("ops", "1+cu128", {"ops/a.so": NEW})))
    save("dist/b.whl", zipped(distribution("ops", "1+rocm6", {"ops/b.co": rocm})))
    report = lf.inspect("dist", targets="h100,mi300x,a100", coverage=True)
    assert rows(report) == {
        ("ops", "1+cu128"): ["none", "none", "native"],
        ("ops", "1+rocm6"): ["none", "native", "none"],
    }
    assert [f.targets for f in report.findings if f.severity == "error"] == [("sm_90",)]


def test_what_no_package_owns_or_lies_elsewhere_is_named(environment, save, cli):
    save(f"{SITE}/copied.so", library(module("sm_75", K)))
    save(f"{SITE}/pure-9.dist-info/direct_url.json", b'{"dir_info": {"editable": true}}')
    save("my env/pyvenv.cfg", b"include-system-site-packages = true\n")
    result = cli("inspect", "my env", "-t", "a100")
    assert result.status == 1
    assert "In no package: 1 file" in result.out and "copied.so has no code" in result.out
    assert "pure is an editable install" in result.err and "base Python's packages" in result.err


def test_a_conda_environment(save, install):
    install("torch", "2", {"torch/a.so": NEW})
    save(f"{SITE}/torch-2.dist-info/INSTALLER", b"conda\n")
    install("by-pip", "5", {"by_pip/a.so": OLD})
    save("my env/lib/libblas.so", OLD)
    save("my env/pkgs/stale/lib/libblas.so", OLD)
    for name, file in [("pytorch", f"{SITE[7:]}/torch/a.so"), ("libblas", "lib/libblas.so")]:
        record = {"name": name, "version": "7", "files": [file]}
        save(f"my env/conda-meta/{name}-7-0.json", json.dumps(record).encode())
    report = lf.inspect("my env", targets="rtx5090")
    assert rows(report) == {
        ("by-pip", "5"): ["none"],
        ("libblas", "7"): ["none"],
        ("pytorch", "7"): ["native"],
    }
    assert len(report.libraries) == 3 and "pkgs/" in report.notices[0]
    save("my env/conda-meta/broken.json", b"{")
    assert [problem.file for problem in lf.inspect("my env").problems] == ["my env/conda-meta/broken.json"]


def test_wheels_and_conda_packages_have_their_rows(save):
    index, code = {"info/index.json": b'{"name": "ops", "version": "1.2"}'}, {"lib/a.so": NEW}
    parts = {"info-ops-1.2-0.tar.zst": tarred(index, "zst"), "pkg-ops-1.2-0.tar.zst": tarred(code, "zst")}
    for name, data in {
        "a.conda": zipped({"metadata.json": b"{}"} | parts, 0),
        "a.tar.bz2": tarred(code | index, "bz2"),
        "a.whl": zipped(distribution("ops", "1.2", code)),
    }.items():
        report = lf.inspect(save(name, data), targets="rtx5090,t4")
        assert rows(report) == {("ops", "1.2"): ["native", "none"]}
        assert report.packages[0].files == (f"{name}/lib/a.so",)


@pytest.mark.parametrize("product", ["gb10", "DGX Spark", "Jetson AGX Orin", "gh200"])
def test_a_product_with_an_arm_cpu_needs_arm_host_code(save, cli, product):
    code = module("sm_87 sm_90 sm_120", K)
    arm = writers.elf([(".nv_fatbin", writers.PROGBITS, writers.ALLOC, code, 0, 0)], machine=183)
    for data, coverage in [(library(code), "none"), (writers.dll(".nv_fatb", code), "none"), (arm, "native")]:
        result = cli("inspect", save("a", data), "-t", product, "--format", "json")
        assert (result.status, *result.json["coverage"].values()) == (coverage == "none", coverage)
        assert all("x86-64" in each["message"] for each in result.json["findings"])
    assert cli("inspect", save("a", code), "-t", product).status == 0


def test_an_architecture_asks_about_device_code_and_says_so(save, cli):
    result = cli("inspect", save("a", library(module("sm_90 sm_120", K))), "-t", "12.1,h100,gh200")
    assert (result.status, "sm_121: device code only" in result.out) == (0, True)
