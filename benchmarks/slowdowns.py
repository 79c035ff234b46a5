"""Times on a GPU the cure of each slowdown that `check` warns of.

    .venv/bin/python benchmarks/slowdowns.py build FOLDER TARGET     needs no GPU
    python benchmarks/slowdowns.py run FOLDER

Beside its own kernels it has CUB's block algorithms and three of ggml's kernels, all under a bound of 1,024.
`fix` writes the cures. Exits 1 unless nine in ten are faster, and none is slower by over 2%.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

OF_GGML = {"wkv": ("rwkv_wkv_f32", "rwkv_wkv7_f32"), "gla": ("gated_linear_attn_f32",)}


def ggmls_kernels() -> str:
    import ggml

    found = []
    for file, names in OF_GGML.items():
        text = (ggml.folder() / f"src/ggml-cuda/{file}.cu").read_text()
        found += (
            re.search(rf"template ?<.*>\nstatic __global__ void {name}\((?s:.*?)\n}}\n", text)[0]
            for name in names
        )
    return "".join(found).replace("__global__ void", "__global__ void __launch_bounds__(1024)")


def build(folder: Path, target: str) -> None:
    import launchfit
    from launchfit.cpp.names import short_name
    from launchfit.evidence.compilers.nvcc import find_nvcc

    folder.mkdir(exist_ok=True)
    source = folder / "kernels.cu"
    source.write_text(
        Path(__file__).with_suffix(".cu").read_text().replace("// GGML_KERNELS", ggmls_kernels())
    )
    warnings = (each for each in launchfit.check(source, target).findings if each.severity == "warning")
    warned = [short_name(name) for each in warnings if each.rule == "spills" for name in each.instantiations]
    (folder / "warned.json").write_text(json.dumps(warned))
    nvcc = [find_nvcc(None).path, f"-arch={target}", source, "-o"]
    subprocess.run([*nvcc, folder / "before"], check=True)
    subprocess.run([sys.executable, "-m", "launchfit", "fix", source, "-t", target, "--write"], check=True)
    subprocess.run([*nvcc, folder / "after"], check=True)


def run(folder: Path) -> bool:
    def times(program: str) -> dict[str, float]:
        rows = subprocess.check_output([folder.resolve() / program], text=True).splitlines()
        return {name: float(time) for name, time in (row.split("\t") for row in rows)}

    before, after, warned = times("before"), times("after"), json.loads((folder / "warned.json").read_text())
    for name, time in before.items():
        print(f"{name:28} {time:8.3f} -> {after[name]:8.3f} ms  {'warning' if name in warned else ''}")
    gains = sorted(before[name] / after[name] for name in warned)
    faster = sum(gain > 1 for gain in gains)
    print(
        f"{faster} of {len(gains)} are faster: {gains[0]:.2f} to {gains[-1]:.1f} times, "
        f"{gains[len(gains) // 2]:.1f} in the middle"
    )
    return faster >= 0.9 * len(gains) >= 18 and gains[0] >= 1 / 1.02


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["build", folder, target]:
            build(Path(folder), target)
        case ["run", folder]:
            sys.exit(not run(Path(folder)))
        case _:
            sys.exit(__doc__)
