"""A guard gives the kernel a bound on some targets and takes it away on others.

`__CUDA_ARCH__` is not defined on AMD, and a list of architectures misses the next one. Where the bound is
lost, nvcc may take too many registers for the block. HIP assumes its default of 1,024 threads, so the kernel
spills, or of 256, so larger blocks are refused. A bound written for AMD alone is only a note on NVIDIA.

## Example

```hip
// launchfit check -t gfx90a
#include <hip/hip_runtime.h>
#if __CUDA_ARCH__ >= 350
__launch_bounds__(512)
#endif
__global__ void clear(float* values) { values[threadIdx.x] = 0; }
void run(float* values) { clear<<<1, 512>>>(values); }
```

## Fix

Every current compiler takes `__launch_bounds__`, so remove the guard, or give each of its arms a bound.

```diff
-#if __CUDA_ARCH__ >= 350
 __launch_bounds__(512)
-#endif
```
"""

from collections.abc import Iterator

from launchfit.facts.kernel import Build, Evidence, KernelFacts
from launchfit.model.vendors import vendor_of
from launchfit.rules import blame
from launchfit.rules.rule import Objection, Rule

NAME = "bound-dropped"


def has_bound(build: Build) -> bool:
    if not vendor_of(build.target).has_default_bound:
        return bool(build.code.launch_bound or build.code.required_block or build.code.register_limit)
    return any(
        attribute.spelling != "amdgpu_waves_per_eu"
        for declaration in build.declarations
        for attribute in declaration.written
    )


def against_kernel(kernel: KernelFacts) -> Iterator[Objection]:
    bounded = [build for build in kernel.builds.values() if has_bound(build)]
    for build in kernel.builds.values():
        is_kernel = any(declaration.is_kernel for declaration in build.declarations)
        if has_bound(build) or not is_kernel or not blame.may_run(kernel, build):
            continue
        guard = None if build.written else kernel.lazy.guarded_bound(kernel)
        guards = [guard] if guard else blame.guards_of_head(kernel, build) if bounded else []
        if not guards and not bounded:
            continue
        vendor = vendor_of(build.target)
        meant = vendor.has_cuda_arch and not bounded and guards[0].names_amd
        effect = (
            f"the compiler assumes blocks of up to {build.launch_bound or 0:,} threads"
            if vendor.has_default_bound
            else "the compiler may take any number of registers"
        )
        yield Objection(
            rule=NAME,
            severity="note" if meant else "warning",
            kernel=kernel,
            target=build.target,
            says="loses its launch bound",
            reason=effect,
            notes=(f"it keeps the bound on {blame.names(bounded)}",) if bounded else (),
            help="remove the guard, or give each of its arms a bound",
            related=blame.blamed(guards),
        )


RULE = Rule(name=NAME, manual=__doc__, needs=Evidence.SOURCE, against_kernel=against_kernel)
