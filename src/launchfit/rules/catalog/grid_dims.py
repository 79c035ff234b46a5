"""A side of the grid, or the shape of a cluster, is out of range.

CUDA says "invalid argument", or blames a "cluster misconfiguration". On NVIDIA a grid's y and z sides are at
most 65,535. A cluster must divide the grid, and holds at most 8 blocks unless the kernel opts in to more. A
preferred cluster must divide the grid too. On
AMD, the threads along one axis must number below 2^32, and gfx12 has at most 65,536 blocks along y and z.
Triton skips a grid of 2^31 blocks or more without a word. No side may be 0 or negative.

A side that grows with an input gets a limit on that input. That is a warning where x is a constant, since
swapping the sides is then the cure.

## Example

```cuda
// launchfit check -t sm_80
__global__ void clear(float* rows) { rows[blockIdx.y * 32 + threadIdx.x] = 0; }
void run(float* rows) { clear<<<dim3(1, 98304), 32>>>(rows); }
```

## Fix

Put the long side on x, which reaches 2,147,483,647, or clamp it and loop in the kernel.

```diff
-__global__ void clear(float* rows) { rows[blockIdx.y * 32 + threadIdx.x] = 0; }
-void run(float* rows) { clear<<<dim3(1, 98304), 32>>>(rows); }
+__global__ void clear(float* rows) { rows[blockIdx.x * 32 + threadIdx.x] = 0; }
+void run(float* rows) { clear<<<98304, 32>>>(rows); }
```
"""

from collections.abc import Iterator
from itertools import islice, product
from math import prod
from typing import Final

from msgspec.structs import replace

from launchfit.facts.kernel import Attempt, Evidence
from launchfit.facts.site import Size3, Span, constant3, longest_side, only_value
from launchfit.model.judge import judge, most_blocks_along
from launchfit.model.kernel import Kernel
from launchfit.model.launch import Launch
from launchfit.model.vendors import vendor_of
from launchfit.rules import excess
from launchfit.rules.rule import Objection, Rule
from launchfit.rules.zero import against_zero

NAME: Final = "grid-dims"

_MOST_SHAPES = 64


def against_launch(attempt: Attempt) -> Iterator[Objection]:
    target, sizes = attempt.target, attempt.sizes
    for at, (axis, size) in enumerate(zip("xyz", sizes.grid, strict=True)):
        # On AMD the limit falls as the block grows. The smallest block proves a fault, the largest its
        # absence.
        side = sizes.block[at]
        limit = most_blocks_along(at, min(span.low for span in side), target)
        surely = most_blocks_along(
            at, longest_side(side, sizes.threads, target.max_threads_per_block), target
        )
        found = excess.over(size, limit, on_every_gpu=True)
        if surely < limit and not (found and found.level == "proved") and excess.over(size, surely):
            yield excess.unknown(NAME, attempt, f"the threads along {axis} may number 2^32 or more", "grid")
        elif found:
            reason = f"grid.{axis} is at most {limit:,}"
            help = "put the long side on x, or clamp it and loop in the kernel"
            result = excess.objection(
                NAME, attempt, found, "grid", f"grid.{axis}", f"blocks along {axis}", reason, help
            )
            is_hidden = found.span.dispatch and found.span.dispatch.is_in_a_failed_file
            if (
                result.is_only_a_limit
                and at
                and only_value(sizes.grid[0])
                and vendor_of(target).has_short_grid_yz
                and not is_hidden
            ):
                result.severity, result.help = "warning", f"grid.x is a constant: swap it with grid.{axis}"
            yield result
    if sizes.is_skipped:
        reason = "its launcher counts the grid's blocks in 32 bits, and the kernel never runs"
        skipped = excess.at_any_size(
            "grid-dims", attempt, reason, "launch fewer blocks, and loop in the kernel"
        )
        skipped.notes = ()
        yield skipped
    yield from against_zero(NAME, attempt, "grid", sizes.grid)
    yield from excess.against_wraps(NAME, attempt, "grid")
    required = attempt.build and attempt.build.code.required_cluster
    if cluster := sizes.cluster or (required and constant3(required)):
        yield from _against_cluster(attempt, cluster)
    elif attempt.build and attempt.build.code.needs_cluster and not attempt.site.observed:
        reason = "it is declared with __cluster_dims__(), and the launch gives no cluster"
        lacking = excess.at_any_size(
            "cluster", attempt, reason, "give the launch a cluster dimension attribute"
        )
        lacking.add_doubt("it launches if the host has set the kernel's required cluster as an attribute")
        yield lacking


def _against_cluster(attempt: Attempt, cluster: Size3) -> Iterator[Objection]:
    sizes, code = attempt.sizes, attempt.build and attempt.build.code
    kernel = Kernel(
        registers=1,
        required_cluster=code.required_cluster if code else None,
        max_cluster_size=code.max_cluster_size if code else None,
    )
    # Where several sides vary, which of their values go together is not known.
    paired = sum(len(side) > 1 for side in cluster) <= 1
    shapes: Iterator[tuple[Span, ...]] = islice(product(*cluster), _MOST_SHAPES)
    for spans in shapes:
        if any(span.basis != "constant" for span in spans):
            yield excess.unknown(NAME, attempt, "the cluster's shape is known only at run time")
            return
        x, y, z = (span.low for span in spans)
        across, down, deep = (
            only_value(size) or side for size, side in zip(sizes.grid, (x, y, z), strict=True)
        )
        launch = Launch(
            (1, 1, 1),
            (across, down, deep),
            cluster=(x, y, z),
            large_clusters=sizes.large_clusters is not False,
        )
        if wishes := sizes.preferred_cluster:
            wide, high, far = (only_value(side) for side in wishes)
            if not (wide and high and far):
                yield excess.unknown(NAME, attempt, "the preferred cluster is known only at run time", "grid")
                return
            x, y, z = wide, high, far
            across, down, deep = (
                only_value(size) or side for size, side in zip(sizes.grid, (x, y, z), strict=True)
            )
            launch = replace(launch, grid=(across, down, deep), preferred_cluster=(x, y, z))
        verdict = judge(kernel, launch, attempt.target)
        if verdict.broken == "cluster" and paired:
            blocks = prod((x, y, z))
            doubt = next((span.dispatch for span in spans if span.dispatch), None)
            found = excess.Excess(
                "by dispatch" if doubt else "proved", Span(blocks, blocks, "constant", dispatch=doubt)
            )
            yield excess.objection(
                "cluster", attempt, found, "grid", "", "blocks a cluster", verdict.reason or ""
            )
        elif (
            sizes.large_clusters is None
            and judge(kernel, replace(launch, large_clusters=False), attempt.target).broken
        ):
            yield excess.unknown(NAME, attempt, "the opt-in to large clusters may not have been made", "grid")
        elif verdict.broken or any(
            side > 1 and not only_value(size) for size, side in zip(sizes.grid, (x, y, z), strict=True)
        ):
            yield excess.unknown(NAME, attempt, "the cluster may not divide the grid", "grid")
        elif wishes and x * y * z > attempt.target.max_cluster_size:
            yield excess.unknown(NAME, attempt, "the preferred cluster is above the portable size", "grid")


RULE = Rule(name=NAME, manual=__doc__, needs=Evidence.LAUNCHES, rank=5, against_launch=against_launch)
