"""Times `launchfit check` on a generated program, and on one of ten times as many files.

    .venv/bin/python benchmarks/check_scaling.py [FILES]

Each file launches a kernel. The first file defines the block, and the one before passes the count.
Exits 1 if the time grows faster than the files.
"""

import os
import sys
import tempfile
from pathlib import Path

from check_run import Run, timed_check
from inspect_speed import holds

SOURCE = """\
int threads();
void step_{following}(float* x, int count);
__global__ void scale_{number}(float* x) {{ x[blockIdx.x * blockDim.x + threadIdx.x] *= {number}; }}
void step_{number}(float* x, int count) {{
  scale_{number}<<<(count + threads() - 1) / threads(), threads()>>>(x);
  step_{following}(x, count);
}}
"""


def check(files: int) -> Run:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number in range(files):
            text = SOURCE.format(number=number, following=number + 1)
            (folder / f"{number}.cu").write_text(text + ("" if number else "int threads() { return 128; }\n"))
        sources = [f"{number}.cu" for number in range(files)]
        run = timed_check(f"{files} files", folder, folder, [*sources, "-t", "sm_90,sm_120"])
    assert run.report["summary"]["safe"] == files, run.report["summary"]
    return run


def main() -> int:
    files = int(sys.argv[1]) if len(sys.argv) > 1 else 15
    small, large = check(files), check(10 * files)
    met = [
        holds("CPU time for ten times the files", large.cpu / small.cpu, most=11),
        holds("own memory for each job, MB", large.own_megabytes / (os.cpu_count() or 1), most=500),
    ]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
