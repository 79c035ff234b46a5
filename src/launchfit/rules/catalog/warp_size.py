"""The kernel takes a wave to be 32 lanes where it has 64, or 64 where it has 32.

It runs and gives wrong results. Waves have 64 lanes on CDNA and older AMD GPUs, and 32 on NVIDIA and RDNA.
Code for 32 lanes is found, as compiled, in these forms:

- a ballot of which only the low 32 bits are used;
- a reduction or scan over 32 lanes, in code that groups threads by `warpSize`;
- a lane mask of `0xffffffff`, where the headers check masks;
- a `__shfl_down` reduction over the whole wave that starts at 16, in code that has no groups of 32;
- a `__shfl` from one lane to the whole wave, in code that works in groups of 32.

Code for 64 lanes is found on RDNA where:

- `threadIdx.x % 64` is compared with, or picks bits of, a ballot;
- it picks the thread that keeps a wave's reduction;
- a reduction over groups of 64 threads starts with a shuffle by 32.

A kernel whose blocks have at most 32 threads is exempt, and so is code after a test of `threadIdx.x < 32`.

## Example

```hip
// launchfit check -t gfx90a
#include <hip/hip_runtime.h>
__global__ void count(const float* values, int* total) {
  const int votes = __popc(__ballot(values[threadIdx.x] > 0));
  if (threadIdx.x % warpSize == 0) atomicAdd(total, votes);
}
void run(const float* values, int* total) { count<<<1, 256>>>(values, total); }
```

## Fix

Keep masks in 64 bits and use `warpSize`, or give each shuffle a width of 32.

```diff
-  const int votes = __popc(__ballot(values[threadIdx.x] > 0));
+  const int votes = __popcll(__ballot(values[threadIdx.x] > 0));
```
"""

from collections.abc import Iterator

from launchfit.facts.build import Frames
from launchfit.facts.kernel import Evidence, KernelFacts
from launchfit.facts.site import highest
from launchfit.rules import blame
from launchfit.rules.lanes import LaneFault, lane_faults
from launchfit.rules.rule import Objection, Rule

NAME = "warp-size"

_HALF_WAVE = 32
_FAULTS: dict[LaneFault, tuple[str, str]] = {
    "ballot": ("it keeps 32 bits of a 64-lane ballot", "keep the ballot in 64 bits, and count with __popcll"),
    "mask": ("its lane mask of 0xffffffff leaves out half the wave", "use a 64-bit mask of all the lanes"),
    "reduction": ("its reduction covers 32 of a wave's 64 lanes", "start at warpSize / 2"),
    "broadcast": ("it works in groups of 32, but a shuffle spans 64 lanes", "give the shuffle a width of 32"),
    "wide-lane": ("it numbers lanes modulo 64, so every second wave is left out", "number lanes by warpSize"),
    "wide-shuffle": ("its shuffle by 32 lanes reads each lane's own value", "start at warpSize / 2"),
}


def against_kernel(kernel: KernelFacts) -> Iterator[Objection]:
    for build in kernel.builds.values():
        launches = [sizes for _, sizes in kernel.launches_on(build.target)]
        is_judged = build.code.cross_lane_width and build.target in kernel.targets
        found = kernel.lazy.read_ir(build, tuple[LaneFault, Frames], lane_faults) if is_judged else ()
        for fault, frames in dict.fromkeys(found):
            # Rows of 32 threads are groups of 32 with no arithmetic to show it.
            sizes = [
                highest(launch.block[0] if fault == "reduction" else launch.threads) for launch in launches
            ]
            if (build.launch_bound or 0) <= _HALF_WAVE or all(size and size <= _HALF_WAVE for size in sizes):
                continue
            wide = any(
                not launch.dispatch
                and any(span.reached and span.reached > _HALF_WAVE for span in launch.threads)
                for launch in launches
            )
            taken = 64 if fault.startswith("wide") else 32
            suited = [other for other in kernel.builds.values() if other.target.warp_size == taken]
            yield Objection(
                rule=NAME,
                severity="warning" if wide else "note",
                kernel=kernel,
                target=build.target,
                outcome="unknown",
                says=f"takes a wave to be {taken} lanes",
                reason=_FAULTS[fault][0],
                notes=(f"waves have {taken} lanes on {blame.names(suited)}",) if suited else (),
                help=_FAULTS[fault][1],
                related=(*blame.blamed(blame.guards_at(kernel, frames)), *blame.trail(frames, "here")),
            )


RULE = Rule(name=NAME, manual=__doc__, needs=Evidence.SOURCE, against_kernel=against_kernel)
