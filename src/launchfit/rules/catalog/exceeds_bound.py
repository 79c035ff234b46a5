"""The block is larger than the kernel's own bound, or is not the shape that the kernel requires.

CUDA says "invalid argument"; HIP says "unspecified launch failure" or "invalid configuration argument". On
AMD a kernel with no `__launch_bounds__` still has one, the compiler's default: 1,024, or 256 with older
toolchains and `--gpu-max-threads-per-block=256`.

## Example

```cuda
// launchfit check -t sm_80
__global__ void __launch_bounds__(256) clear(float* values) { values[threadIdx.x] = 0; }
void run(float* values) { clear<<<1, 512>>>(values); }
```

## Fix

Raise the bound to the largest block, or launch no more than it. One constant for both keeps them equal.

```diff
-__global__ void __launch_bounds__(256) clear(float* values) { values[threadIdx.x] = 0; }
+__global__ void __launch_bounds__(512) clear(float* values) { values[threadIdx.x] = 0; }
```
"""

from collections.abc import Iterator

from launchfit.facts.kernel import Attempt, Evidence
from launchfit.facts.site import only_value
from launchfit.model.kernel import Dim3
from launchfit.model.limits import shape
from launchfit.model.vendors import vendor_of
from launchfit.rules import blame, excess, survey
from launchfit.rules.rule import Objection, Rule

NAME = "exceeds-bound"


def against_launch(attempt: Attempt) -> Iterator[Objection]:
    kernel, build, target = attempt.kernel, attempt.build, attempt.target
    if build is None:
        return
    if build.code.required_block:
        yield from _against_shape(attempt, build.code.required_block)
    bound = build.launch_bound
    if bound is None or bound >= target.max_threads_per_block:
        return
    threads = excess.within(attempt.sizes.threads, target.max_threads_per_block)
    same = {other.launch_bound for other in kernel.builds.values()} == {bound}
    if not (found := excess.over(threads, bound, on_every_gpu=same and len(kernel.builds) > 1)):
        return
    by_default = (
        vendor_of(target).has_default_bound
        and Evidence.SOURCE in kernel.provides
        and not any(declaration.written for declaration in build.declarations)
    )
    reason = f"{'the compiler gave it a default' if by_default else 'it has a'} bound of {bound:,} threads"
    verb = "add" if by_default else "write"
    help = f"{verb} __launch_bounds__({found.value}), or launch at most {bound:,} threads"
    result = excess.objection(
        "launch-bound", attempt, found, "block", "the block size", "threads", reason, help
    )
    if result.severity and not same:
        result.related += blame.blamed(blame.guards_of_head(kernel, build))
    yield result


def _against_shape(attempt: Attempt, required: Dim3) -> Iterator[Objection]:
    if vendor_of(attempt.target).fills_in_required_block and only_value(attempt.sizes.threads) == 1:
        return
    for axis, size, wanted in zip("xyz", attempt.sizes.block, required, strict=True):
        wrong = tuple(span for span in size if not span.low == span.high == wanted)
        surely = tuple(span for span in wrong if span.basis == "constant")
        if found := excess.over(surely, 0, on_every_gpu=True):
            reason = f"it requires a block of {shape(required)}"
            yield excess.objection(
                "required-block",
                attempt,
                found,
                "block",
                "",
                f"threads along {axis}",
                reason,
                "launch that shape",
            )
            return
        if wrong:
            yield excess.unknown(NAME, attempt, f"the block may not be the required {shape(required)}")


RULE = Rule(
    name=NAME,
    manual=__doc__,
    needs=Evidence.LAUNCHES,
    rank=2,
    against_launch=against_launch,
    against_survey=lambda found: survey.drop_findings(found, "bound"),
)
