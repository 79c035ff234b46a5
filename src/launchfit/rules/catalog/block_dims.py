"""A side of the block, or the number of its threads, is out of range.

CUDA says "invalid argument", or before CUDA 13 "invalid configuration argument". A block has at most 1,024
threads, and on NVIDIA its z side is at most 64.

## Example

```cuda
// launchfit check -t sm_80
__global__ void clear(float* values) { values[threadIdx.z * blockDim.x + threadIdx.x] = 0; }
void run(float* values) { clear<<<1, dim3(2, 1, 128)>>>(values); }
```

## Fix

Put the long side on x or y, or move it to the grid.

```diff
-void run(float* values) { clear<<<1, dim3(2, 1, 128)>>>(values); }
+void run(float* values) { clear<<<1, dim3(128, 1, 2)>>>(values); }
```
"""

from collections.abc import Iterator
from typing import Final

from launchfit.facts.kernel import Attempt, Evidence
from launchfit.rules import excess
from launchfit.rules.rule import Objection, Rule
from launchfit.rules.zero import against_zero

NAME: Final = "block-dims"


def against_launch(attempt: Attempt) -> Iterator[Objection]:
    target, sizes = attempt.target, attempt.sizes
    most = target.max_threads_per_block
    if found := excess.over(sizes.threads, most, on_every_gpu=True):
        reason, help = f"a block has at most {most:,} threads", "launch smaller blocks, and more of them"
        yield excess.objection(NAME, attempt, found, "block", "the block size", "threads", reason, help)
    for axis, size, limit in zip("xyz", sizes.block, target.max_block_dims, strict=True):
        if limit < most and (found := excess.over(size, limit, on_every_gpu=True)):
            reason, help = (
                f"block.{axis} is at most {limit:,}",
                "put the long side on x, or move it to the grid",
            )
            yield excess.objection(
                NAME, attempt, found, "block", f"block.{axis}", f"along {axis}", reason, help
            )
    yield from against_zero(NAME, attempt, "block", sizes.block)
    yield from excess.against_wraps(NAME, attempt, "block")


RULE = Rule(name=NAME, manual=__doc__, needs=Evidence.LAUNCHES, rank=4, against_launch=against_launch)
