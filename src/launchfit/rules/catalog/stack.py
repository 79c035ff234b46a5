"""A kernel's frame is more than a thread may have, or takes a large part of the GPU's memory.

Before a launch, NVIDIA's driver sets aside the frame for every thread that the GPU can hold, however few are
launched. On an H100 a frame of 64 KiB took 16.6 GB, and one of 400,000 bytes ran out of memory. A frame
of just under 512 KiB or more is refused, which is an error. It is a warning where the frames take an eighth
of some product's memory.

## Example

```cuda
// launchfit check -t sm_90
__global__ void recall(float* values, int at) {
  volatile float seen[160 * 1024];
  seen[at] = values[threadIdx.x];
  values[threadIdx.x] = seen[at / 2];
}
void run(float* values, int at) { recall<<<1, 128>>>(values, at); }
```

## Fix

Keep large arrays in memory that the host allocates for the threads that are launched.

```diff
-  volatile float seen[160 * 1024];
+  float* seen = values + (threadIdx.x + 1) * 160 * 1024;
```
"""

from collections.abc import Iterator, Sequence
from typing import Final

from launchfit.facts.kernel import Attempt, Build, Evidence, KernelFacts
from launchfit.model.nvidia import MOST_STACK, stack_reserve
from launchfit.model.vendors import vendor_of
from launchfit.rules import excess
from launchfit.rules.rule import Objection, Rule
from launchfit.targets import Target
from launchfit.targets.products import Product, products_of

NAME: Final = "stack"

_LARGE_SHARE, _SHARE_THAT_MAY_FAIL = 1 / 8, 1 / 2
_HELP = "keep large arrays in memory that the host allocates"


def needs_usage(kernel: KernelFacts, build: Build) -> bool:
    frame = build.code.frame_at_most
    return (
        frame > MOST_STACK or _hardest_hit(frame, build.target, kernel.products_on(build.target)) is not None
    )


def against_launch(attempt: Attempt) -> Iterator[Objection]:
    build, target = attempt.build, attempt.target
    if build is None or not vendor_of(target).reserves_stack:
        return
    if build.usage is None and needs_usage(attempt.kernel, build):
        yield excess.unknown(NAME, attempt, "its frame is large, and is laid out only when it is linked")
    frame = (build.usage.stack or 0) if build.usage else 0
    products = attempt.kernel.products_on(target)
    if (lacking := [product.name for product in products if not product.sms]) and _hardest_hit(
        frame, target, products_of(target)
    ):
        yield excess.unknown(
            NAME, attempt, f"its frame is large, and the memory of the {lacking[0]} is not known"
        )
    if frame > MOST_STACK:
        reason = f"its frame is {frame:,} bytes, and a thread may have {MOST_STACK:,}"
        yield excess.at_any_size(NAME, attempt, reason, _HELP)
    elif hit := _hardest_hit(frame, target, products):
        name, reserve, memory = hit
        yield Objection(
            rule=NAME,
            severity="warning",
            kernel=attempt.kernel,
            target=target,
            site=attempt.site,
            outcome="unknown" if reserve > _SHARE_THAT_MAY_FAIL * memory else "safe",
            says="takes much of the GPU's memory for its stack",
            reason=f"its frame of {frame:,} bytes takes {reserve / 2**30:,.1f} GiB "
            f"of the {memory >> 30} that the {name} has",
            help=_HELP,
            weight=frame,
        )


def _hardest_hit(frame: int, target: Target, products: Sequence[Product]) -> tuple[str, int, int] | None:
    """Returns the product that loses most memory to stacks, if that is a large share.

    The result is its name, the bytes for stacks, and its memory.
    """
    taken = [
        (name, stack_reserve(frame, sms, target), memory) for name, sms, memory in products if sms and memory
    ]
    most = max(taken, key=lambda entry: entry[1] / entry[2], default=None)
    return most if frame and most and most[1] >= _LARGE_SHARE * most[2] else None


RULE = Rule(
    name=NAME,
    manual=__doc__,
    needs=Evidence.LAUNCHES,
    against_launch=against_launch,
    needs_real_code=needs_usage,
)
