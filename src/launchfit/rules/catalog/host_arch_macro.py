"""Host and device code disagree on a launch's size, because it depends on `__CUDA_ARCH__`.

The macro is not defined in host code, so the launch always takes the last arm of the guard, while the kernel
is built for another size. The launch may succeed and compute nonsense. HIP's `__gfx942__` and its kin do the
same.

## Example

```cuda
// launchfit check -t sm_80
#if __CUDA_ARCH__ >= 800
#define THREADS 512
#else
#define THREADS 256
#endif
__global__ void clear(float* values) { values[blockIdx.x * THREADS + threadIdx.x] = 0; }
void run(float* values) { clear<<<8, THREADS>>>(values); }
```

## Fix

Use one size everywhere. Or ask the device at run time, and pass the size as a template argument.

```diff
-#if __CUDA_ARCH__ >= 800
-#define THREADS 512
-#else
 #define THREADS 256
-#endif
```
"""

from collections.abc import Iterator

from launchfit.facts.kernel import Attempt, Evidence
from launchfit.place import Place
from launchfit.rules import blame
from launchfit.rules.rule import Objection, Rule
from launchfit.rules.size_text import differing_sizes

NAME = "host-arch-macro"

_LINES_BEFORE = 30


def against_launch(attempt: Attempt) -> Iterator[Objection]:
    site, host = attempt.site, attempt.sizes
    if not (device := site.with_arch_macro.get(attempt.target.name)):
        return
    if found := differing_sizes(host, device):
        lazy, place = attempt.kernel.lazy, site.place
        nearby = Place(place.file, max(1, place.line - _LINES_BEFORE))
        yield Objection(
            rule=NAME,
            severity="warning",
            kernel=attempt.kernel,
            target=attempt.target,
            site=site,
            outcome="unknown",
            says="is launched with a size that device code does not share",
            reason=f"{found.what} is {found.second} to device code",
            label=f"{found.first} here: host code never sees the architecture macro",
            argument=found.argument,
            help="ask the device at run time, and pass the size to the kernel as a template argument",
            related=blame.blamed(lazy.guards(place) or lazy.guards(nearby, place.line)),
        )


RULE = Rule(name=NAME, manual=__doc__, needs=Evidence.SOURCE, against_launch=against_launch)
