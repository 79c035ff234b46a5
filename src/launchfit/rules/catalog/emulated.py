"""The target accepts an instruction, but runs it as several others.

The result is right, and the speed that the instruction was chosen for is not there. `add.f32x2` is one
instruction on sm_100 and sm_103, and two on sm_110, sm_120 and sm_121. This is always a note.

## Example

```cuda
// launchfit check -t sm_100,sm_120
__global__ void twice(unsigned long long* pairs) {
#if __CUDA_ARCH__ >= 1000
  asm("add.f32x2 %0, %0, %0;" : "+l"(pairs[threadIdx.x]));
#else
  ((float2*)pairs)[threadIdx.x].x *= 2, ((float2*)pairs)[threadIdx.x].y *= 2;
#endif
}
void run(unsigned long long* pairs) { twice<<<1, 32>>>(pairs); }
```

## Fix

Measure both paths there. If the plain one is faster, narrow the guard.

```diff
-#if __CUDA_ARCH__ >= 1000
+#if __CUDA_ARCH__ >= 1000 && __CUDA_ARCH__ < 1100
```
"""

from collections.abc import Iterator

from launchfit.facts.kernel import Evidence, KernelFacts
from launchfit.rules import blame
from launchfit.rules.rule import Objection, Rule
from launchfit.targets import targets_with

NAME = "emulated"


def against_kernel(kernel: KernelFacts) -> Iterator[Objection]:
    for build in kernel.builds.values():
        target = build.target
        features = {
            use.feature for use in build.code.body.uses if target.features.get(use.feature) == "emulated"
        }
        if not features or not blame.may_run(kernel, build):
            continue
        for use in kernel.lazy.located(kernel, target).uses:
            if use.feature in features:
                native = [
                    gpu.name for gpu in targets_with(use.feature) if gpu.features[use.feature] == "native"
                ]
                yield Objection(
                    rule=NAME,
                    severity="note",
                    kernel=kernel,
                    target=target,
                    says="uses an instruction that is emulated",
                    reason=f"{use.instruction} is native only on {', '.join(native)}",
                    related=(
                        *blame.blamed(blame.guards_at(kernel, use.frames)),
                        *blame.trail(use.frames, "used here"),
                    ),
                )


RULE = Rule(name=NAME, manual=__doc__, needs=Evidence.SOURCE, against_kernel=against_kernel)
