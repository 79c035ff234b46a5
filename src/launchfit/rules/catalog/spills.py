"""A loose bound, or on AMD the lack of one, forces spills that the real block size would avoid.

The kernel runs, slowly. `__launch_bounds__(1024)` leaves a thread 64 registers on NVIDIA, where 256 leaves
it 255. It is a warning where a loop spills, the bound is looser than every known launch, and a compile with
the tight one spills nothing. Other spills are notes. In `dry-run --full`, any spill is a note.

The finding names the lines that spill most and those where most registers are live, with the calls that they
are inlined into. That takes one more compile, and on NVIDIA nvdisasm. Bytes are counted for each instruction
once, however often it runs. On AMD, live registers are worked out as if all lanes branched together.
`benchmarks/pressure_accuracy.py` compares the lines with cuxray 0.6.0's: all 72 figures agree, on nine test
kernels and on lc0's `InputTransform_kernel`.

## Example

```cuda
// launchfit check -t sm_90
__global__ void __launch_bounds__(1024) sums(const float* in, float* out, int steps) {
  float sum[96] = {};
  for (int step = 0; step < steps; ++step)
#pragma unroll
    for (int k = 0; k < 96; ++k) sum[k] = sum[k] * in[step] + in[k];
#pragma unroll
  for (int k = 0; k < 96; ++k) out[threadIdx.x * 96 + k] = sum[k];
}
void run(const float* in, float* out) { sums<<<1, 256>>>(in, out, 8); }
```

## Fix

Give the kernel the largest block that it is launched with, then measure.

```diff
-__global__ void __launch_bounds__(1024) sums(const float* in, float* out, int steps) {
+__global__ void __launch_bounds__(256) sums(const float* in, float* out, int steps) {
```
"""

from collections.abc import Iterator

from launchfit.facts.build import Bound
from launchfit.facts.kernel import Build, Evidence, KernelFacts
from launchfit.facts.listing import Listing
from launchfit.model.judge import register_cap
from launchfit.model.vendors import vendor_of
from launchfit.rules import blame
from launchfit.rules.rule import Objection, Rule
from launchfit.rules.spilling_loops import spilling_loop

NAME = "spills"


def needs_usage(kernel: KernelFacts, build: Build) -> bool:
    bound, largest = build.code.launch_bound, _largest(kernel, build)
    if not (bound and largest and largest < bound):
        return False
    return (build.code.min_blocks or 1) > 1 or register_cap(bound, build.target) < register_cap(
        largest, build.target
    )


def trial(kernel: KernelFacts, build: Build) -> Bound | None:
    if build.usage and build.usage.spill_bytes and needs_usage(kernel, build):
        return Bound(_largest(kernel, build) or 0, build.code.min_blocks)
    return None


def against_kernel(kernel: KernelFacts) -> Iterator[Objection]:
    for build in kernel.builds.values():
        if Evidence.JIT in kernel.provides and build.usage and build.usage.spill_bytes:
            yield Objection(
                rule=NAME,
                severity="note",
                kernel=kernel,
                target=build.target,
                says="spills",
                reason=f"it takes {build.usage.registers} registers, "
                f"and spills {build.usage.spill_bytes:,} bytes",
                help="use smaller tiles or more warps, then measure",
                weight=build.usage.spill_bytes,
            )
        tight = trial(kernel, build)
        if not (tight and build.usage and (tried := build.trials.get(tight))):
            continue
        if tried.spill_bytes < build.usage.spill_bytes:
            written = not vendor_of(build.target).has_default_bound or any(
                declaration.written for declaration in build.declarations
            )
            whose = "its" if written else "the default"
            left = f"spills {tried.spill_bytes:,} bytes" if tried.spill_bytes else "spills nothing"
            code = Listing() if tried.spill_bytes else kernel.lazy.machine_code(kernel, build)
            loop = spilling_loop(code)
            yield Objection(
                rule=NAME,
                # Where the loops cannot be read, a bound that its author chose is still worth a warning.
                severity="warning" if loop or (code.lacking and written) else "note",
                notes=(loop.note,) if loop else (),
                kernel=kernel,
                target=build.target,
                says="spills for blocks larger than any that it is launched with",
                reason=f"{whose} bound of {build.code.launch_bound:,} threads leaves "
                f"{build.usage.registers} registers, and it spills {build.usage.spill_bytes:,} bytes",
                help=f"write __launch_bounds__({tight.threads}); "
                f"that takes {tried.registers} registers and {left}",
                related=(*blame.blamed(blame.guards_of_head(kernel, build)), *(loop.related if loop else ())),
                crowded=build,
                weight=build.usage.spill_bytes,
            )


def _largest(kernel: KernelFacts, build: Build) -> int | None:
    """Returns the kernel's largest block on any target, since one bound usually serves them all."""
    sizes = list(kernel.largest_block.values())
    return (
        None
        if None in sizes or build.target.name not in kernel.largest_block
        else max(filter(None, sizes), default=None)
    )


RULE = Rule(
    name=NAME,
    manual=__doc__,
    needs=Evidence.LAUNCHES,
    against_kernel=against_kernel,
    needs_real_code=needs_usage,
    trial=trial,
)
