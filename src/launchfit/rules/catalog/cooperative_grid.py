"""A cooperative launch has more blocks than the GPU holds at once.

All its blocks must be resident together, so there may be no more than an SM holds, times the SMs. The second
differs between the products of one architecture. The products that `-t` names are judged, or else all the
known ones. It is an error where a named one falls short, or all do, and otherwise a warning that names
those that do. A MIG slice has fewer SMs than any of them. A grid that is worked out from the device's own
number of SMs is judged by its blocks for each.

A preferred carve-out lowers what an SM holds. Clusters leave some SMs idle, so a grid of them that fills more
than half of the GPU is unknown. HIP admits fewer blocks than fit on some GPUs, and none on others.

## Example

```cuda
// launchfit check -t sm_90
__global__ void settle(float* values) { values[threadIdx.x] = 0; }
void run(float* values) {
  void* arguments[] = {&values};
  cudaLaunchCooperativeKernel((void*)settle, 4096, 1024, arguments);
}
```

## Fix

Launch no more blocks than fit, and loop in the kernel.
`cudaOccupancyMaxActiveBlocksPerMultiprocessor` times the device's `multiProcessorCount` gives that number.

```diff
-  cudaLaunchCooperativeKernel((void*)settle, 4096, 1024, arguments);
+  cudaLaunchCooperativeKernel((void*)settle, 128, 1024, arguments);
```
"""

from collections.abc import Iterator
from math import prod
from typing import Final

from launchfit.facts.kernel import Attempt, Build, Evidence, KernelFacts
from launchfit.facts.site import highest, only_value
from launchfit.model.judge import admitted_blocks
from launchfit.rules import excess
from launchfit.rules.rule import Objection, Rule

NAME: Final = "cooperative-grid"

_MOST_NAMED = 4
_HELP = "launch cudaOccupancyMaxActiveBlocksPerMultiprocessor times the SMs, and loop in the kernel"


def needs_usage(kernel: KernelFacts, build: Build) -> bool:
    return any(sizes.cooperative for _, sizes in kernel.launches_on(build.target))


def against_launch(attempt: Attempt) -> Iterator[Objection]:
    sizes, target, usage = attempt.sizes, attempt.target, attempt.build and attempt.build.usage
    if not sizes.cooperative:
        return
    if not target.cooperative_launch:
        yield excess.at_any_size(NAME, attempt, f"HIP has no cooperative launches on {target.name}")
        return
    doubt = excess.unknown(NAME, attempt, "the cooperative grid may not fit the GPU at once", "grid")
    threads, smem = highest(sizes.threads), highest(sizes.smem)
    products = attempt.kernel.products_on(target)
    counts = {product.name: product.sms for product in products if product.sms}
    if lacking := [product.name for product in products if not product.sms]:
        doubt.reason, counts = f"{doubt.reason}: the SMs of the {lacking[0]} are not known", {}
    if not (usage and threads) or smem is None:
        yield doubt
        return
    rooms = [admitted_blocks(usage.kernel, threads, smem, target, percent) for percent in sizes.carve_outs]
    least, each_sm = min(rooms), max(rooms)
    is_clustered = bool(usage.kernel.required_cluster) or any(
        highest(side) != 1 for side in sizes.cluster or ()
    )
    if sizes.fits_each_sm(least) and not is_clustered:
        return
    highs = [highest(side) for side in sizes.grid]
    fewest = min(counts.values(), default=1)
    # A cluster lies within one group of SMs, so up to half of each group may stay idle.
    if None not in highs and prod(high or 0 for high in highs) <= least * fewest // (1 + is_clustered):
        return
    varying = [side for side in sizes.grid if only_value(side) is None] or [sizes.grid[0]]
    exact = only_value(sizes.threads) is not None and only_value(sizes.smem) is not None
    others = prod(only_value(side) or 1 for side in sizes.grid) // (only_value(varying[0]) or 1)
    # Where several sizes vary, which of their values go together is not known.
    if not (counts and each_sm and exact and len(varying) == 1):
        yield doubt
        return
    largest = max(counts, key=counts.__getitem__)
    everywhere = excess.over(varying[0], each_sm * counts[largest] // others)
    if not (found := everywhere or excess.over(varying[0], each_sm * fewest // others)):
        yield doubt
        return
    short = [f"{name} ({sms})" for name, sms in counts.items() if sms * each_sm < found.value * others]
    reason = f"an SM holds {each_sm} of its blocks, and the {largest} has {counts[largest]} SMs"
    if len(short) < len(counts):
        more = ", ..." if len(short) > _MOST_NAMED else ""
        reason = (
            f"an SM holds {each_sm} of its blocks; too few SMs have: {', '.join(short[:_MOST_NAMED])}{more}"
        )
    result = excess.objection(NAME, attempt, found, "grid", "the cooperative grid", "blocks", reason, _HELP)
    if not (everywhere or attempt.kernel.products.get(target.base)):
        result.add_doubt(result.doubt)
    yield result


RULE = Rule(
    name=NAME,
    manual=__doc__,
    needs=Evidence.LAUNCHES,
    against_launch=against_launch,
    needs_real_code=needs_usage,
)
