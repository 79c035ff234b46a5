"""A Triton kernel needs scratch memory on this target, and the program has set no allocator.

From sm_90 on, `tl.make_tensor_descriptor` builds its descriptor in global memory, which Triton gets from the
program at each launch. Older GPUs use plain pointers and need none, so the fault first shows on a new one.

## Example

```python
# launchfit dry-run -t sm_90
import torch
import triton
import triton.language as tl


@triton.jit
def clear(values, rows):
    tiles = tl.make_tensor_descriptor(values, [rows, 64], [64, 1], [32, 32])
    tiles.store([0, 0], tl.zeros((32, 32), tl.float32))


clear[(1,)](torch.empty(64, 64, device="cuda"), 64)
```

## Fix

Set an allocator before the launch, in the thread that launches.

```diff
+triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
 clear[(1,)](torch.empty(64, 64, device="cuda"), 64)
```
"""

from collections.abc import Iterator

from launchfit.facts.kernel import Attempt, Evidence
from launchfit.rules.rule import Objection, Rule

NAME = "missing-allocator"

_ALLOCATOR = 'lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda")'


def against_launch(attempt: Attempt) -> Iterator[Objection]:
    if attempt.build and (size := attempt.build.unmet_scratch):
        yield Objection(
            rule=NAME,
            severity="error",
            kernel=attempt.kernel,
            target=attempt.target,
            site=attempt.site,
            outcome="fails",
            says="cannot launch",
            reason=f"each block needs {size:,} bytes of scratch memory there, and no allocator is set",
            help=f"first call triton.set_allocator({_ALLOCATOR})",
        )


RULE = Rule(name=NAME, manual=__doc__, needs=Evidence.LAUNCHES, against_launch=against_launch)
