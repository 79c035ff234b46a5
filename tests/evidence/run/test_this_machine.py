"""With no target, `inspect` says how the machine's own GPU and driver fare."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from evidence.binary.writers import distribution, kernel, library, module

from launchfit.evidence.run import machine


@pytest.fixture(autouse=True)
def environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    every = library(module("sm_70 compute_70", kernel("k"), ptx_version=(7, 0)))
    packed = library(module("sm_90", kernel("k"), codec="zstd"))
    files = distribution("every", "1", {"a.so": every}) | distribution("hopper", "2", {"b.so": packed})
    for name, data in files.items():
        Path("site", name).parent.mkdir(parents=True, exist_ok=True)
        Path("site", name).write_bytes(data)


def inspect(*words, **variables):
    command = [sys.executable, "-m", "launchfit", "inspect", "site", *words]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    assert done.returncode == 0, done.stderr
    return done


def test_the_gpu_and_the_driver_are_judged(mock_toolkit):
    mock = {"LD_LIBRARY_PATH": str(mock_toolkit / "lib")}
    assert inspect(**mock).stdout.startswith(
        "On this machine's Mock GPU (sm_90) with driver 580 (CUDA 13.0) it runs."
    )
    [gpu] = json.loads(inspect("--format", "json", MOCK_DRIVER="12020", **mock).stdout)["machine"]
    assert (gpu["coverage"], gpu["advice"]) == ("partial", "update to driver 550 (CUDA 12.4)")
    assert [each["coverage"] for each in gpu["packages"]] == [{"sm_90": "jit"}, {"sm_90": "none"}]
    assert "this machine" not in inspect("-t", "h100", **mock).stdout
    assert "sm_130 is not a known target" in inspect(MOCK_CAPABILITY="130", **mock).stderr
    assert "the NVIDIA driver does not start" in inspect(MOCK_INIT="803", **mock).stderr


def test_amds_gpus_come_from_the_kernel_drivers_list(monkeypatch):
    monkeypatch.setattr(machine, "AMD_NODES", "nodes")
    for node, version in enumerate([0, 90010, 90010, 110001]):
        Path(f"nodes/{node}").mkdir(parents=True)
        Path(f"nodes/{node}/properties").write_text(f"simd_count 4\ngfx_target_version {version}\n")
    assert [gpu.architecture for gpu in machine.amd_gpus()] == ["gfx90a", "gfx1101"]


@pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="there is no NVIDIA GPU")
def test_a_real_gpu_is_the_one_that_nvidia_smi_names():
    query = ["nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
    name, capability, driver = subprocess.check_output(query, text=True).splitlines()[0].split(", ")
    gpu = json.loads(inspect("--format", "json").stdout)["machine"][0]
    assert (gpu["product"], gpu["target"]) == (name, "sm_" + capability.replace(".", ""))
    assert gpu["driver"]["branch"] <= int(driver.partition(".")[0])
    assert gpu["packages"][0]["coverage"][gpu["target"]] in ("native", "jit")
