"""The launch asks for more shared memory than the target gives it.

CUDA says "invalid argument". A block has 48 KiB, static and dynamic together, until the host opts in to more
for that very kernel; each instantiation of a template needs its own opt-in. Even then the limit differs: 64
KiB on sm_75, 99 KiB on sm_86, sm_89 and sm_120, 163 KiB on sm_80 and 227 KiB on sm_90. Too much static shared
memory stops the compile.

An opted-in size that fits some GPUs is only a warning in a function that other files can call, since the
caller may pick by GPU.

## Example

```cuda
// launchfit check -t sm_86
__global__ void stage(float* values) {
  extern __shared__ float tile[];
  tile[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  values[threadIdx.x] = tile[255 - threadIdx.x];
}
void run(float* values) {
  stage<<<1, 256, 65536>>>(values);
}
```

## Fix

Opt in before the launch. Above 64 KiB, also compare the size with `cudaDevAttrMaxSharedMemoryPerBlockOptin`.

```diff
-  stage<<<1, 256, 65536>>>(values);
+  cudaFuncSetAttribute(stage, cudaFuncAttributeMaxDynamicSharedMemorySize, 65536);
+  stage<<<1, 256, 65536>>>(values);
```
"""

from collections.abc import Iterator
from functools import cache
from typing import Final

from launchfit.facts.kernel import Attempt, Build, Evidence, KernelFacts
from launchfit.facts.site import KernelSetting, Size, Span, highest
from launchfit.model.limits import smem_room
from launchfit.model.vendors import vendor_of
from launchfit.rules import excess
from launchfit.rules.rule import Objection, Rule
from launchfit.rules.zero import against_less
from launchfit.targets import Target, known_targets

NAME: Final = "shared-memory"

_OPT_IN = "cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes)"


def needs_usage(kernel: KernelFacts, build: Build) -> bool:
    """Returns whether the exact static shared memory matters, of which PTX gives only an upper limit."""
    static, target = build.code.smem_at_most, build.target
    default, room = smem_room(static, target)
    launches = [sizes for site, sizes in kernel.launches_on(target) if not site.unread]
    plain = (span for sizes in launches for span in sizes.smem_without_opt_in)
    spans = [span for sizes in launches for span in (*sizes.smem, *sizes.opt_in)]
    spans += (span for setting in _opt_ins(kernel) for span in setting.values.get(target.name, ()))

    def is_unknown_anyway(span: Span) -> bool:
        return span.basis == "unclear" and span.unknown is not None and span.low > default + static

    return static > 0 and (
        # The build fails on too much, even if nothing launches the kernel.
        static > target.default_smem_per_block
        or any(span.may_exceed(default) and not is_unknown_anyway(span) for span in plain)
        or any(span.may_exceed(room) for span in spans)
    )


def _opt_ins(kernel: KernelFacts) -> list[KernelSetting]:
    return [setting for setting in kernel.settings if setting.attribute == "smem"]


def _refused_opt_ins(kernel: KernelFacts, build: Build) -> Iterator[Objection]:
    """Yields a warning for each refused opt-in that no launch needs.

    If one needs it, the launch is blamed.
    """
    default, room = smem_room(build.static_smem, build.target)
    needed = any(excess.over(sizes.smem, default) for _, sizes in kernel.launches_on(build.target))
    for setting in _opt_ins(kernel) if vendor_of(build.target).has_smem_opt_in and not needed else ():
        found = excess.over(setting.values.get(build.target.name, ()), room)
        if found and found.level == "proved" and not setting.is_probe:
            yield Objection(
                rule=NAME,
                severity="warning",
                kernel=kernel,
                target=build.target,
                place=setting.place,
                says="is refused its opt-in",
                reason=f"it asks for {found.value:,} bytes, and a block has at most {room:,}",
                notes=("the next cudaGetLastError() will report it, though no launch needs that much",),
                help="opt in to no more than the launch needs",
                weight=found.value,
            )


def against_kernel(kernel: KernelFacts) -> Iterator[Objection]:
    for build in kernel.builds.values():
        yield from _refused_opt_ins(kernel, build)
    for target in kernel.targets:
        if (refused := kernel.refused.get(target.name)) and refused.static_smem:
            dynamic = ", or dynamic shared memory with an opt-in" if vendor_of(target).has_smem_opt_in else ""
            yield Objection(
                rule=NAME,
                severity="error",
                kernel=kernel,
                target=target,
                outcome="fails",
                says="does not compile",
                reason=f"it declares {refused.static_smem:,} bytes of shared memory; "
                f"the limit is {target.default_smem_per_block:,}",
                help=f"use smaller tiles{dynamic}",
                weight=refused.static_smem,
            )


@cache
def _most_of_any_gpu(target: Target) -> int:
    return max(gpu.max_smem_per_block for gpu in (target, *known_targets()) if gpu.vendor == target.vendor)


def against_launch(attempt: Attempt) -> Iterator[Objection]:
    target, sizes = attempt.target, attempt.sizes
    static = attempt.build.static_smem if attempt.build else 0
    default, room = smem_room(static, target)
    beside = f" beside its {static:,} static bytes" if static else ""
    roomiest = _most_of_any_gpu(target) - static
    yield from excess.against_kernel_limits(NAME, attempt)
    yield from against_less(NAME, attempt, "smem", "the dynamic shared memory", sizes.smem, 0)
    yield from excess.against_wraps(NAME, attempt, "smem")

    def against(found: excess.Excess, reason: str, help: str, needed: int | None = None) -> Objection:
        if needed and needed <= roomiest and found.level == "proved" and found.span.exported:
            found, reason = (
                found._replace(level="in part"),
                f"{reason}; another file may keep it from this GPU",
            )
        return excess.objection(
            NAME, attempt, found, "smem", "the dynamic shared memory", "bytes", reason, help
        )

    ask_first = "compare the size with the device's limit first, and fall back to smaller tiles"
    if vendor_of(target).has_smem_opt_in and (
        found := excess.over(sizes.smem_without_opt_in, default, on_every_gpu=True)
    ):
        help = f"opt in for this instantiation before the launch: {_OPT_IN}"
        reason = f"with no opt-in a block has {default:,} bytes{beside}"
        if found.value > room:
            reason, help = f"{reason}, and with one {room:,}", f"{help}; and {ask_first}"
        yield (first := against(found, reason, help))
        if first.severity in ("error", "warning") or sizes.smem_without_opt_in == sizes.smem:
            return
    if found := excess.over(sizes.smem, room, on_every_gpu=all(span.low > roomiest for span in sizes.smem)):
        reason = f"a block has at most {room:,} bytes{beside}"
        is_opted_in = sizes.smem_without_opt_in != sizes.smem
        yield (second := against(found, reason, ask_first, found.value if is_opted_in else None))
        if not second.limits or (
            sizes.opt_in and _same_growth(sizes.opt_in, sizes.smem) and not sizes.smem_over_opt_in
        ):
            return
    if not vendor_of(target).has_smem_opt_in or not sizes.opt_in:
        return
    least, most = min(span.low for span in sizes.opt_in), highest(sizes.opt_in)
    above_default = excess.over(sizes.smem, default)
    if above_default and least > room:
        reason = (
            f"the opt-in of {least:,} bytes is over {room:,}, so it is refused and {default:,} stay the limit"
        )
        yield against(above_default, reason, "opt in to no more than the launch needs", least)
    elif above_default and (most is None or most > room):
        yield excess.unknown(NAME, attempt, "the opt-in may be more than the GPU allows")
    elif short := sizes.smem_over_opt_in:
        # Each of these is above the opt-in of its own path, which limits the input only if it is fixed.
        limit = least if least == most else min(span.low for span in short) - 1
        if found := excess.over(short, limit):
            is_certain = found.span.basis == "constant" or short == sizes.smem
            level = "in part" if found.level == "proved" and not is_certain else found.level
            if level == "by dispatch" or (level == "in part" and found.span.basis == "run-time"):
                level = "unclear"
            found = found._replace(level=level, limits=found.limits if least == most else ())
            reason = (
                f"the opt-in is only {least:,} bytes" if least == most else "the opt-in is less than that"
            )
            yield against(found, reason, "opt in to what the launch asks for")


def _same_growth(first: Size, other: Size) -> bool:
    """Returns whether a limit on the input that bounds the second size bounds the first too."""
    shapes = [
        {span.growth and (span.growth.input, span.growth.stages) for span in size} for size in (first, other)
    ]
    return shapes[0] - {None} <= shapes[1] and all(span.growth or span in other for span in first)


RULE = Rule(
    name=NAME,
    manual=__doc__,
    needs=Evidence.LAUNCHES,
    rank=3,
    against_launch=against_launch,
    against_kernel=against_kernel,
    needs_real_code=needs_usage,
)
