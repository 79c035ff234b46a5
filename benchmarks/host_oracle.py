"""Holds the analysis to generated programs that are really run: host_oracle.py [PROGRAMS [FIRST]]."""

import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from analysis import oracle
from analysis.generator import trial

BATCH = 50


def batch(first: int, runtime: str) -> tuple[Counter[str], list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        return trial(Path(folder), range(first, first + BATCH), runtime)


def main() -> int:
    count, first = (*map(int, sys.argv[1:]), *(20_000, 0)[len(sys.argv) - 1 :])
    totals, began = Counter[str](), time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        oracle.clang(folder, "-c", oracle.RUNTIME)
        for at in range(first, first + count, BATCH):
            # Terms are never freed, so each batch gets a new process, as each file of a check does.
            with ProcessPoolExecutor(1, get_context("fork")) as pool:
                counts, wrong = pool.submit(batch, at, f"{folder}/runtime.o").result()
            totals.update(counts, wrong=len(wrong))
            print(*wrong, f"{dict(totals)} in {time.monotonic() - began:.0f} s", sep="\n", flush=True)
    return int(totals["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
