"""A test for an exact version sends a GPU down another path than an older one that it equals.

The two are of one major version, with the same limits and features, as 10.0 and 10.3 or 12.0 and 12.1 are.
The newer one mostly lands in a fallback, which is slow, or which no longer suits the device code. The older
one need not be among the targets. Code that names the newer GPU, even to refuse it, is taken at its word.

`check` follows `major`, `minor`, `ptxVersion` and `binaryVersion` through host code, and speaks only where a
launch or its sizes differ. `dry-run` follows PyTorch's `get_device_capability()` and
`get_device_properties()` through the program's own assignments and calls. Tests of AMD's `gcnArchName` are
not followed.

## Example

```cuda
// launchfit check -t sm_103
__global__ void tuned(float* values) { values[threadIdx.x] = 0; }
__global__ void plain(float* values) { values[threadIdx.x] = 0; }
void run(float* values, const cudaDeviceProp& gpu) {
  if (gpu.major == 10 && gpu.minor == 0) tuned<<<1, 256>>>(values);
  else plain<<<1, 256>>>(values);
}
```

## Fix

Test the major version or a range. `fix` adds the GPU to the test, where the other path then launches there.

```diff
-  if (gpu.major == 10 && gpu.minor == 0) tuned<<<1, 256>>>(values);
+  if (gpu.major == 10) tuned<<<1, 256>>>(values);
```
"""

from collections.abc import Iterator, Sequence

from launchfit.cpp.names import template_name
from launchfit.facts.kernel import Evidence, KernelFacts
from launchfit.facts.site import Detour, Launched
from launchfit.results.finding import Related
from launchfit.rules.rule import Objection, Rule

NAME = "forgotten-target"

_MOST_LAUNCHES = 3


def against_kernel(kernel: KernelFacts) -> Iterator[Objection]:
    targets = {target.name: target for target in kernel.targets}
    for detour in (detour for detour in kernel.detours if detour.target in targets):
        branch = detour.branch
        yield Objection(
            rule=NAME,
            severity="warning",
            kernel=kernel,
            target=targets[detour.target],
            place=detour.test,
            subject=f"the test at line {detour.test.line} of {detour.test.file.rpartition('/')[2]}",
            says="takes another path",
            reason=f"it names {detour.twin}, which has the same limits and features",
            notes=_consequence(detour),
            help="test the major version, or a range of versions",
            related=(
                *_lines(detour.taken, f"{detour.target} launches this"),
                *_lines(detour.missed, f"{detour.twin} launches this"),
                *([Related(branch.file, branch.line, "the paths part here")] if branch else ()),
            ),
            detour=detour,
        )


def reconsider(objections: Sequence[Objection]) -> None:
    """Lowers the objection to a note if the other path already has a finding, and links that to the test."""
    failing = [found for found in objections if found.site and found.severity in ("warning", "error")]
    for objection in objections:
        if not (detour := objection.detour):
            continue
        lines = {(launch.place.file, launch.place.line) for launch in (*detour.taken, *detour.missed)}
        for found in failing:
            place = found.site and found.site.place
            is_on_the_path = place and (place.file, place.line) in lines and found.target == objection.target
            if is_on_the_path and found.rule != NAME and not found.is_only_a_limit:
                objection.severity, objection.notes = "note", ()
                cause = Related(detour.test.file, detour.test.line, f"this test parts it from {detour.twin}")
                found.related = tuple(dict.fromkeys((*found.related, cause)))


def _consequence(detour: Detour) -> tuple[str, ...]:
    if not detour.missed:
        return ()
    if detour.taken == detour.missed:
        return (f"{template_name(detour.missed[0].kernel or 'a kernel')} gets other sizes there",)
    return () if detour.taken else (f"{detour.target} launches nothing in its place",)


def _lines(launches: Sequence[Launched], message: str) -> list[Related]:
    return list(dict.fromkeys(Related(launch.place.file, launch.place.line, message) for launch in launches))[
        :_MOST_LAUNCHES
    ]


RULE = Rule(
    name=NAME, manual=__doc__, needs=Evidence.LAUNCHES, against_kernel=against_kernel, reconsider=reconsider
)
