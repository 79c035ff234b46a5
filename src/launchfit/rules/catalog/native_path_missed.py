"""An exact-match guard sends a target to a fallback, though it has the guarded instruction natively.

The result is right, and slower than it need be. It is a warning where a loop spills on the fallback, and a
compile of the guarded code for that target spills nothing. `fix` then widens the guard. Otherwise it is a
note.

## Example

```cuda
// launchfit check -t sm_103
__global__ void twice(unsigned long long* pairs) {
#if __CUDA_ARCH__ == 1000
  asm("add.f32x2 %0, %0, %0;" : "+l"(pairs[threadIdx.x]));
#else
  ((float2*)pairs)[threadIdx.x].x *= 2, ((float2*)pairs)[threadIdx.x].y *= 2;
#endif
}
void run(unsigned long long* pairs) { twice<<<1, 32>>>(pairs); }
```

## Fix

Let the guard cover every target on which the instruction is native.

```diff
-#if __CUDA_ARCH__ == 1000
+#if __CUDA_ARCH__ >= 1000 && __CUDA_ARCH__ < 1100
```
"""

from collections.abc import Iterator

from launchfit.facts.kernel import Build, Evidence, KernelFacts
from launchfit.rules import blame
from launchfit.rules.rule import Objection, Rule, Widening
from launchfit.rules.spilling_loops import spilling_loop

NAME = "native-path-missed"


def against_kernel(kernel: KernelFacts) -> Iterator[Objection]:
    others = [*kernel.builds.values(), *kernel.lazy.on_exact_matches(kernel)]
    for build in kernel.builds.values():
        target, body = build.target, build.code.body
        if body.kind != "works" or not blame.may_run(kernel, build):
            continue
        if proved := _avoidable_spill(kernel, build):
            yield proved
            continue
        own = {use.feature for use in body.uses}
        for other in others:
            theirs = {use.feature for use in other.code.body.uses}
            missed = {feature for feature in theirs - own if target.features.get(feature) == "native"}
            # A target with special instructions of its own is on no fallback.
            if not missed or own - theirs or not kernel.lazy.has_exact_guards():
                continue
            for use in kernel.lazy.located(kernel, other.target).uses:
                guards = [guard for guard in blame.guards_at(kernel, use.frames)[:1] if guard.exact]
                if use.feature in missed and guards:
                    own.add(use.feature)
                    yield Objection(
                        rule=NAME,
                        severity="note",
                        kernel=kernel,
                        target=target,
                        says="misses a native instruction",
                        reason=f"it has {use.instruction}, but the guard keeps that for {other.target.name}",
                        help="let the guard cover every target on which the instruction is native",
                        related=(*blame.blamed(guards), *blame.trail(use.frames, "used here")),
                    )


def _avoidable_spill(kernel: KernelFacts, build: Build) -> Objection | None:
    if not (build.usage and build.usage.spill_bytes and build.target in kernel.targets):
        return None
    own = {use.feature for use in build.code.body.uses}
    for other, widened in kernel.lazy.builds_as_other_gpus(kernel, build.target):
        if not widened.usage or widened.usage.spill_bytes or widened.code.body.kind != "works":
            continue
        uses = [use for use in kernel.lazy.located(kernel, other).uses if use.feature not in own]
        guards = blame.guards_at(kernel, (place for use in uses for place in use.frames[:1]))
        if guards and (loop := spilling_loop(kernel.lazy.machine_code(kernel, build))):
            return Objection(
                rule=NAME,
                severity="warning",
                kernel=kernel,
                target=build.target,
                says="spills for want of a native instruction",
                reason=f"it has {uses[0].instruction}, but the guard keeps that for {other.name}; "
                f"without it, it spills {build.usage.spill_bytes:,} bytes",
                notes=(loop.note,),
                help=f"let the guard cover {build.target.name}; "
                f"that takes {widened.usage.registers} registers and spills nothing",
                related=(
                    *blame.blamed(sorted(guards, key=lambda guard: "==" not in guard.text)),
                    *loop.related,
                    *blame.trail(uses[0].frames, "used here"),
                ),
                weight=build.usage.spill_bytes,
                widening=Widening(other, tuple(guards)),
            )
    return None


def needs_usage(kernel: KernelFacts, build: Build) -> bool:
    return kernel.lazy.has_exact_guards()


RULE = Rule(
    name=NAME,
    manual=__doc__,
    needs=Evidence.SOURCE,
    against_kernel=against_kernel,
    needs_real_code=needs_usage,
)
