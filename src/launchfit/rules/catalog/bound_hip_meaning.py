"""The second argument of `__launch_bounds__` was written for CUDA, and makes the kernel spill under HIP.

To CUDA it is the least number of blocks on an SM. To HIP it is the least number of waves on each execution
unit, which for small blocks is a far harder demand. The kernel runs, slowly. To convert:
waves = blocks x threads / (wave size x execution units in a CU), rounded up.

## Example

```hip
// launchfit check -t gfx90a
#include <hip/hip_runtime.h>
__global__ void __launch_bounds__(64, 8) sums(const float* in, float* out, int steps) {
  float sum[96];
#pragma unroll
  for (int k = 0; k < 96; ++k) sum[k] = out[threadIdx.x * 96 + k];
  for (int step = 0; step < steps; ++step)
#pragma unroll
    for (int k = 95; k > 0; --k) sum[k] += in[step] * sum[k - 1];
#pragma unroll
  for (int k = 0; k < 96; ++k) out[threadIdx.x * 96 + k] = sum[k];
}
void run(const float* in, float* out) { sums<<<1, 64>>>(in, out, 8); }
```

## Fix

Give AMD the converted value. Code for both vendors chooses with `#ifdef __HIP_PLATFORM_AMD__`.

```diff
-__global__ void __launch_bounds__(64, 8) sums(const float* in, float* out, int steps) {
+__global__ void __launch_bounds__(64, 2) sums(const float* in, float* out, int steps) {
```
"""

from collections.abc import Iterator

from launchfit.facts.build import Bound
from launchfit.facts.kernel import Build, Evidence, KernelFacts
from launchfit.model.limits import divide_up
from launchfit.model.vendors import vendor_of
from launchfit.rules import blame
from launchfit.rules.rule import Objection, Rule

NAME = "bound-hip-meaning"


def trial(kernel: KernelFacts, build: Build) -> Bound | None:
    code, target, written = build.code, build.target, build.written
    if not vendor_of(target).bound_counts_waves or not (
        build.usage and build.usage.spill_bytes and code.launch_bound and code.min_blocks
    ):
        return None
    if not written or len(written.values) < 2 or written.values[1] not in (None, code.min_blocks):
        return None
    lanes = build.usage.kernel.wave_size or target.warp_size
    waves = divide_up(code.min_blocks * code.launch_bound, lanes * target.sub_partitions)
    return Bound(code.launch_bound, waves) if waves < code.min_blocks else None


def against_kernel(kernel: KernelFacts) -> Iterator[Objection]:
    for build in kernel.builds.values():
        converted = trial(kernel, build)
        if not (converted and build.usage and (tried := build.trials.get(converted))):
            continue
        if tried.spill_bytes >= build.usage.spill_bytes or not blame.may_run(kernel, build):
            continue
        guards = blame.guards_of_head(kernel, build)
        # A value that is chosen for AMD was meant as waves.
        meant = any(guard.names_amd for guard in guards)
        left = f"spills {tried.spill_bytes:,} bytes" if tried.spill_bytes else "spills nothing"
        yield Objection(
            rule=NAME,
            severity="note" if meant or tried.spill_bytes else "warning",
            kernel=kernel,
            target=build.target,
            says="spills because its second bound counts waves, not blocks,",
            reason=f"{build.code.min_blocks} waves leave it {build.usage.registers} registers, "
            f"and it spills {build.usage.spill_bytes:,} bytes",
            help=f"on AMD write __launch_bounds__({converted.threads}, {converted.second}); "
            f"that takes {tried.registers} registers and {left}",
            related=blame.blamed(guards),
            crowded=build,
            weight=build.usage.spill_bytes,
        )


RULE = Rule(name=NAME, manual=__doc__, needs=Evidence.SOURCE, against_kernel=against_kernel, trial=trial)
