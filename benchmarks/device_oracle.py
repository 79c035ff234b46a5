"""Holds `check` to `--full`, to `nvcc -c` and to planted faults: device_oracle.py [PROGRAMS [FIRST_SEED]]."""

import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from evidence.source.device_programs import PER_FILE, trial


def one_file(seed: int) -> tuple[Counter[str], list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        return trial(Path(folder), seed)


def main() -> int:
    count, first = (*map(int, sys.argv[1:]), *(2_000, 0)[len(sys.argv) - 1 :])
    totals, began = Counter[str](), time.monotonic()
    with tempfile.TemporaryDirectory() as cache, ProcessPoolExecutor() as pool:
        os.environ["LAUNCHFIT_CACHE"] = cache
        for counts, wrong in pool.map(one_file, range(first, first + -(-count // PER_FILE))):
            totals.update(counts, wrong=len(wrong))
            print(*wrong, f"{dict(totals)} in {time.monotonic() - began:.0f} s", sep="\n", flush=True)
    return int(totals["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
