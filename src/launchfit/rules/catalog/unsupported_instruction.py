"""The file compiles for other targets, but this one refuses an instruction, its operands or a feature.

The build stops when the new architecture is added. Most instructions stay in later GPUs, but those of an `a`
variant, such as `wgmma` on sm_90a, do not, so `__CUDA_ARCH__ >= 900` is the wrong guard for them.

Parameters that are too large are reported here too: the limit is 4,096 bytes before sm_70 or CUDA 12.1, and
32,764 since. No limit is judged on AMD.

## Example

```cuda
// launchfit check -t sm_90a,sm_120
__global__ void fence(float* values) {
#if __CUDA_ARCH__ >= 900
  asm volatile("wgmma.fence.sync.aligned;");
#endif
  values[threadIdx.x] = 0;
}
void run(float* values) { fence<<<1, 128>>>(values); }
```

## Fix

Guard the instruction by the targets that have it, and give the others a fallback.

```diff
-#if __CUDA_ARCH__ >= 900
+#ifdef __CUDA_ARCH_FEAT_SM90_ALL
```
"""

import re
from collections.abc import Iterator

from launchfit.facts.build import Refused
from launchfit.facts.kernel import Evidence, KernelFacts
from launchfit.model.features import feature_of
from launchfit.rules import blame, observed
from launchfit.rules.rule import Objection, Rule
from launchfit.targets import Target, targets_with

NAME = "unsupported-instruction"

_PACKED = re.compile(r"\.(?:b?f|[su]|e\dm\d)(\d*)x([24])\b")
_ABOUT_OPERANDS = re.compile(r"Arguments mismatch|Illegal operand|Argument vector size|invalid operand")


def against_kernel(kernel: KernelFacts) -> Iterator[Objection]:
    for target in kernel.targets:
        refused = kernel.refused.get(target.name)
        if refused is None or refused.static_smem:
            continue
        guards = blame.guards_at(kernel, refused.frames)
        notes = list(_what_it_takes(refused, target))
        if kernel.builds:
            notes.append(f"it compiles for {blame.names(kernel.builds.values())}")
        # The same words for every target let them share a line.
        reason = "the compiler says: " + refused.message.replace(f"'{target.name}'", "(this one)")
        if refused.parameters:
            reason = "its parameters take {:,} bytes, and the limit is {:,}".format(*refused.parameters)
        objection = Objection(
            rule=NAME,
            severity="error",
            kernel=kernel,
            target=target,
            place=None if kernel.place else next(iter(refused.frames), None),
            outcome="fails",
            says="does not compile",
            reason=reason,
            notes=tuple(notes),
            help=_help(refused),
            related=(*blame.blamed(guards), *blame.trail(refused.frames, "refused here")),
        )
        if any(site.observed for site in kernel.sites):
            objection.add_doubt(observed.FROZEN)
        yield objection


def _what_it_takes(refused: Refused, target: Target) -> Iterator[str]:
    instruction = refused.instruction or ""
    if _ABOUT_OPERANDS.search(refused.message):
        if (packed := _PACKED.search(instruction)) and packed[1]:
            bits = int(packed[1]) * int(packed[2])
            constraint = "l" if bits == 64 else "r"
            yield f'{instruction} takes each operand as one .b{bits} register, constraint "{constraint}"'
    elif (feature := feature_of(instruction)) and feature not in target.features:
        yield f"{instruction} is on {', '.join(gpu.name for gpu in targets_with(feature))}"
    elif "cluster" in refused.message:
        yield "clusters begin with sm_90"


def _help(refused: Refused) -> str:
    if refused.parameters:
        return "pass the large argument through a pointer to device memory"
    if _ABOUT_OPERANDS.search(refused.message):
        return "give the instruction the operand types that it takes"
    return "guard it by the targets that have it, and give the others a fallback"


RULE = Rule(name=NAME, manual=__doc__, needs=Evidence.LAUNCHES, against_kernel=against_kernel)
