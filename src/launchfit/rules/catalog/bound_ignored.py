"""The compiler discards an argument of `__launch_bounds__`.

Nothing fails, but the kernel is not built as asked. The causes:

- Threads times blocks is more than an SM holds: 2,048 on sm_80 and sm_90, but 1,536 on sm_86 and sm_120.
  The same happens to a value that was frozen into older PTX, when a newer GPU compiles that.
- On AMD, there are more waves than an execution unit holds.
- On AMD, `amdgpu_flat_work_group_size` or `amdgpu_waves_per_eu` is written first, and wins. The other way
  round is a note.
- clang drops the cluster rank below sm_90, and for AMD ignores `launch_bounds` written as a bare attribute.
- The function is no kernel.

Too many blocks or waves are a warning where the most that fit would compile to other figures, or where a
test of the architecture chose the value for this very GPU. Otherwise nothing changes: that is a note, and
`fix` leaves it.

## Example

```cuda
// launchfit check -t sm_120
#if __CUDA_ARCH__ == 860
#define RESIDENT 1536
#else
#define RESIDENT 2048
#endif
__global__ void __launch_bounds__(256, RESIDENT / 256) clear(float* values) { values[threadIdx.x] = 0; }
void run(float* values) { clear<<<1, 256>>>(values); }
```

## Fix

Ask for no more than the GPU holds.

```diff
-#if __CUDA_ARCH__ == 860
+#if __CUDA_ARCH__ == 860 || __CUDA_ARCH__ >= 1200
```
"""

from collections.abc import Iterator
from typing import NamedTuple

from launchfit.cpp.records import BoundAttribute
from launchfit.facts.build import Bound
from launchfit.facts.kernel import Build, Evidence, KernelFacts
from launchfit.model.amd import max_waves_per_simd
from launchfit.model.judge import most_resident
from launchfit.model.vendors import vendor_of
from launchfit.results.finding import Severity
from launchfit.rules import blame
from launchfit.rules.rule import Objection, Rule

NAME = "bound-ignored"


class Discard(NamedTuple):
    reason: str
    help: str
    severity: Severity = "warning"
    is_second: bool = False
    """True if the second argument asks for too many blocks or waves."""


def needs_usage(kernel: KernelFacts, build: Build) -> bool:
    """Returns whether a bound looks too large, which only ptxas's own warning proves."""
    too_wide = (build.code.launch_bound or 0) > build.target.max_threads_per_block
    return too_wide or (build.code.min_blocks or 0) > most_resident(
        build.code.launch_bound or 1, build.target
    )


def trial(kernel: KernelFacts, build: Build) -> Bound | None:
    """Returns the bound with the most blocks or waves that the target holds, if the kernel asks for more."""
    threads, second = build.code.launch_bound, build.code.min_blocks
    most = most_resident(threads or 1, build.target)
    if build.usage and threads and second and second > most > 0:
        return Bound(threads, most)
    return None


def changes_nothing(kernel: KernelFacts, build: Build) -> bool:
    """Returns whether the second argument is discarded to no effect, and was not picked for this target."""
    tried = (bound := trial(kernel, build)) and build.trials.get(bound)
    if not (tried and build.usage) or blame.guards_of_head(kernel, build):
        return False
    return (tried.kernel, tried.spill_bytes) == (build.usage.kernel, build.usage.spill_bytes)


def against_kernel(kernel: KernelFacts) -> Iterator[Objection]:
    found = {id(build): list(discards(build)) for build in kernel.builds.values()}
    kept = [build for build in kernel.builds.values() if not found[id(build)]]
    for build in kernel.builds.values():
        if not blame.may_run(kernel, build):
            continue
        for discard in found[id(build)]:
            harmless = discard.is_second and changes_nothing(kernel, build)
            holds = (f"it holds on {blame.names(kept)}",) if kept else ()
            yield Objection(
                rule=NAME,
                severity="note" if harmless else discard.severity,
                kernel=kernel,
                target=build.target,
                says="loses a part of its bounds",
                reason=discard.reason,
                notes=("it compiles to the same figures with the most that fit",) if harmless else holds,
                help=discard.help,
                related=blame.blamed(blame.guards_of_head(kernel, build)),
            )


def discards(build: Build) -> Iterator[Discard]:
    if any(not declaration.is_kernel for declaration in build.declarations):
        yield Discard("only a kernel has bounds", "move the bound to the kernels that call this function")
    elif in_its_language := {"CUDA": _in_cuda, "HIP": _in_hip}.get(vendor_of(build.target).language):
        yield from in_its_language(build)


def _in_cuda(build: Build) -> Iterator[Discard]:
    code, target, written = build.code, build.target, build.written
    if build.usage and build.usage.ignored:
        if (code.launch_bound or 0) > target.max_threads_per_block:
            yield Discard(
                f"no block has {code.launch_bound:,} threads", "write the largest block that is launched"
            )
        elif code.launch_bound and code.min_blocks:
            most = most_resident(build.code.launch_bound or 1, build.target)
            reason = (
                f"it asks for {code.min_blocks} blocks of {code.launch_bound:,} threads, "
                f"and an SM holds {most}"
            )
            yield Discard(reason, f"ask for at most {most} blocks there", is_second=True)
        else:
            yield Discard(f"ptxas says: {build.usage.ignored[0]}", "write a bound that the GPU can meet")
    if written and len(written.arguments) > 2 and written.values[2:] != (0,) and not code.max_cluster_size:
        yield Discard(
            "it has no clusters, so the third argument is dropped", "give that argument only from sm_90 on"
        )


def _in_hip(build: Build) -> Iterator[Discard]:
    code, target = build.code, build.target
    every = [attribute for declaration in build.declarations for attribute in declaration.written]
    for explicit in every:
        if explicit.spelling == "raw" and _loses(explicit, code.launch_bound, target.max_threads_per_block):
            yield Discard("this clang ignores launch_bounds as a bare attribute", "write __launch_bounds__")
        elif explicit.spelling.startswith("amdgpu") and build.written:
            yield from _contest(
                build, build.written, explicit, every.index(explicit) < every.index(build.written)
            )
    if (code.launch_bound or 0) > target.max_threads_per_block:
        yield Discard(
            f"no block has {code.launch_bound:,} threads", "write the largest block that is launched"
        )
    if (code.min_blocks or 0) > (most := max_waves_per_simd(target)):
        reason = f"it asks for {code.min_blocks} waves on each execution unit, which holds {most}"
        yield Discard(
            reason,
            "on AMD the second argument counts waves for each execution unit, not blocks",
            is_second=True,
        )


def _loses(raw: BoundAttribute, emitted: int | None, default: int) -> bool:
    return emitted != raw.values[0] if raw.values[0] else emitted == default


def _contest(
    build: Build, macro: BoundAttribute, explicit: BoundAttribute, explicit_first: bool
) -> Iterator[Discard]:
    is_size = explicit.spelling == "amdgpu_flat_work_group_size"
    ours, theirs, emitted = (0, 1, build.code.launch_bound) if is_size else (1, 0, build.code.min_blocks)
    if ours >= len(macro.values) or theirs >= len(explicit.values):
        return
    asked, rival = macro.values[ours], explicit.values[theirs]
    if macro.expanded[ours] == explicit.expanded[theirs] or (asked is not None and asked == rival):
        return
    if emitted == rival or (emitted != asked and explicit_first):
        yield Discard(f"{explicit} overrides {macro}", "keep one of the two")
    else:
        later = "a clang with a native launch_bounds attribute will choose the other way"
        yield Discard(f"{macro} overrides {explicit}; {later}", "keep one of the two", "note")


RULE = Rule(
    name=NAME,
    manual=__doc__,
    needs=Evidence.SOURCE,
    against_kernel=against_kernel,
    needs_real_code=needs_usage,
    trial=trial,
)
