"""On this target, a launched kernel can only trap or fail an assertion, though it works on others.

CUDA says "unspecified launch failure", "an illegal instruction was encountered" or "device-side assert
triggered". The usual cause is a guard that matches single architectures, and so misses their successors. A
stub that the host does not reach on that GPU is no finding. One behind a test that cannot be evaluated is a
note, and so is a trap on only some of the kernel's paths.

## Example

```cuda
// launchfit check -t sm_120,sm_121
__global__ void clear(float* values) {
#if __CUDA_ARCH__ == 1200
  values[threadIdx.x] = 0;
#else
  __trap();
#endif
}
void run(float* values) { clear<<<1, 32>>>(values); }
```

## Fix

Test for a range, with `>=` or `NV_PROVIDES_SM_120`, or have the host launch something else on those GPUs.

```diff
-#if __CUDA_ARCH__ == 1200
+#if __CUDA_ARCH__ >= 1200
```
"""

from collections.abc import Iterator
from functools import partial

from launchfit.facts.kernel import Evidence, KernelFacts
from launchfit.rules import blame, stubs, survey
from launchfit.rules.rule import Objection, Rule

NAME = "trap"


def against_kernel(kernel: KernelFacts) -> Iterator[Objection]:
    yield from stubs.objections(NAME, "trap", "only traps", kernel)
    if Evidence.SOURCE not in kernel.provides:
        return
    working = [build for build in kernel.builds.values() if build.code.body.kind == "works"]
    clean = [build for build in working if not build.code.body.traps]
    for build in working:
        if clean and build.code.body.traps and stubs.surely_launched(kernel, build):
            frames = next(iter(kernel.lazy.located(kernel, build.target).traps), ())
            if guards := blame.guards_at(kernel, frames):
                yield Objection(
                    rule=NAME,
                    severity="note",
                    kernel=kernel,
                    target=build.target,
                    outcome="unknown",
                    says="traps for some inputs",
                    reason=f"a path leads to a trap that is not there on {blame.names(clean)}",
                    related=(*blame.blamed(guards), *blame.trail(frames, "it stops here")),
                )


RULE = Rule(
    name=NAME,
    manual=__doc__,
    needs=Evidence.LAUNCHES,
    against_kernel=against_kernel,
    needs_real_code=stubs.needs_real_code,
    against_launch=partial(stubs.against_observed, NAME, "trap", "only traps"),
    against_survey=lambda found: survey.stub_findings(found, NAME, "trap", "assert"),
)
