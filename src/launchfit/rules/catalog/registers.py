"""The block needs more registers than the target has.

CUDA says "too many resources requested for launch". A kernel with no `__launch_bounds__` may take any number
of registers, and each GPU's compiler takes another number, so a launch that works today dies on a new GPU.

It is an error where the block size is a constant, one of several, or a clamp. It is a warning where a
checked range fails in its upper part, or where a run-time size has a lower ceiling on some targets than on
others. One ceiling below 1,024 on all targets is a note. So is a drop to a size that other
instantiations at the same line keep to on every target, and one in a stored setting where the program asks
the runtime for this kernel's largest block.

From source, an error or a warning also names the lines where most registers are live.

## Example

```cuda
// launchfit check -t sm_90
__global__ void sums(const float* in, float* out, int steps) {
  float sum[96] = {};
  for (int step = 0; step < steps; ++step)
#pragma unroll
    for (int k = 0; k < 96; ++k) sum[k] = sum[k] * in[step] + in[k];
#pragma unroll
  for (int k = 0; k < 96; ++k) out[threadIdx.x * 96 + k] = sum[k];
}
void run(const float* in, float* out) { sums<<<1, 768>>>(in, out, 8); }
```

## Fix

Give the kernel the largest block that it is launched with. A looser bound, such as 1024, leaves each thread
fewer registers for nothing.

```diff
-__global__ void sums(const float* in, float* out, int steps) {
+__global__ void __launch_bounds__(768) sums(const float* in, float* out, int steps) {
```
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Final

from msgspec.structs import replace

from launchfit.facts.kernel import Attempt, Build, Evidence, KernelFacts
from launchfit.facts.site import highest
from launchfit.model.judge import max_threads, register_cap, register_ceiling
from launchfit.place import Place
from launchfit.rules import excess, survey
from launchfit.rules.rule import Objection, Rule

NAME: Final = "registers"

_LIMITED = "cannot launch large blocks"


def needs_usage(kernel: KernelFacts, build: Build) -> bool:
    target, code = build.target, build.code
    if code.launch_bound and code.launch_bound <= target.max_threads_per_block:
        return False
    always_fits = register_ceiling(code.register_limit or target.max_registers_per_thread, target)
    sizes = (highest(sizes.threads) for site, sizes in kernel.launches_on(target) if not site.library)
    return any(threads is None or threads > always_fits for threads in sizes)


def against_launch(attempt: Attempt) -> Iterator[Objection]:
    kernel, build, target = attempt.kernel, attempt.build, attempt.target
    yield from excess.against_kernel_limits(NAME, attempt)
    if build is None or not (
        _bound_is_out_of_reach(build) or (not build.launch_bound and needs_usage(kernel, build))
    ):
        return
    threads = excess.within(attempt.sizes.threads, target.max_threads_per_block)
    if build.usage is None:
        if excess.over(threads, register_ceiling(target.max_registers_per_thread, target)):
            reason = "its registers are assigned by a link that cannot be made from the files given"
            yield excess.unknown(NAME, attempt, reason)
        return
    ceiling = _ceiling(build)
    others = [
        other for other in kernel.builds.values() if other.usage and other.target.name in attempt.site.sizes
    ]
    best = max(reversed(others), key=_ceiling, default=build)
    everywhere = len(others) > 1 and bool(excess.over(threads, _ceiling(best)))
    found = excess.over(threads, ceiling, on_every_gpu=everywhere)
    if found is None or ceiling == target.max_threads_per_block:
        return
    reason = f"it takes {build.usage.registers} registers a thread, so at most {ceiling:,} threads fit"
    drops = _ceiling(best) > ceiling
    result = excess.objection(
        NAME,
        attempt,
        found,
        "block",
        "the block size",
        "threads",
        reason,
        _help(attempt),
    )
    if result.severity is None or result.is_only_a_limit:
        sure = found.level == "run-time" and not (attempt.sizes.dispatch and attempt.sizes.dispatch.likely)
        sure &= not (kernel.max_threads_is_queried and found.span.is_state)
        result.is_only_a_limit = False
        result.notes += tuple(f"it {limit.text}" for limit in result.limits)
        result.severity, result.says_of_all = (
            "warning" if drops and sure else "note",
            _LIMITED,
        )
        result.says, result.reason = f"launches with at most {ceiling:,} threads", reason
        result.label = None if attempt.site.unread else result.label
    if drops and best.usage:
        contrast = f"{best.target.name} takes {best.usage.registers}, and fits {_ceiling(best):,} threads"
        result.notes = (contrast, *result.notes)
    result.weight, result.crowded = build.usage.registers, build
    yield result


def reconsider(objections: Sequence[Objection]) -> None:
    """Lowers a drop to a note if other instantiations limit the same line to that size on every GPU."""
    objections = [objection for objection in objections if objection.rule == NAME]
    lines: dict[Place, list[tuple[Objection, int]]] = defaultdict(list)
    for objection in objections:
        if objection.says_of_all == _LIMITED and objection.site:
            lines[objection.site.place].append(
                (objection, _ceiling(objection.kernel.builds[objection.target.name]))
            )
    for limited in lines.values():
        reached = {name for objection, _ in limited if objection.site for name in objection.site.sizes}
        lowest = {
            objection.target.name: ceiling
            for objection, ceiling in sorted(limited, key=lambda pair: -pair[1])
        }
        for objection, ceiling in limited if reached <= lowest.keys() else ():
            if ceiling >= max(lowest.values()):
                objection.severity = "note"


def _bound_is_out_of_reach(build: Build) -> bool:
    """Returns whether registers allow fewer threads than the bound.

    A compiler fits a bound, but a linker or a damaged figure may not.
    """
    return _ceiling(build) < min(build.launch_bound or 0, build.target.max_threads_per_block)


def _ceiling(build: Build) -> int:
    if build.usage is None:
        return build.target.max_threads_per_block
    return max_threads(replace(build.usage.kernel, launch_bound=None), build.target)


def _help(attempt: Attempt) -> str:
    kernel, target = attempt.kernel, attempt.target
    where = f" at {kernel.place.file}:{kernel.place.line}" if kernel.place and kernel.place.line else ""
    sizes = list(kernel.largest_block.values())
    if None in sizes or not sizes:
        return f"add __launch_bounds__(N){where}, with N the largest block; --block KERNEL=N judges a size"
    largest = min(max(size or 1 for size in sizes), target.max_threads_per_block)
    cap = register_cap(largest, target)
    return f"add __launch_bounds__({largest}){where}; that leaves {cap} registers a thread"


RULE = Rule(
    name=NAME,
    manual=__doc__,
    needs=Evidence.LAUNCHES,
    rank=1,
    against_launch=against_launch,
    needs_real_code=needs_usage,
    reconsider=reconsider,
    against_survey=lambda found: survey.drop_findings(found, "registers"),
)
