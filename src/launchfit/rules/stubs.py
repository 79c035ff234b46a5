"""Finds kernels that are launched where they cannot do their work, for `empty-kernel` and `trap`."""

from collections.abc import Iterator

from launchfit.facts.build import BodyKind
from launchfit.facts.kernel import Attempt, Build, Evidence, KernelFacts
from launchfit.model.vendors import vendor_of
from launchfit.results.finding import Related
from launchfit.rules import blame, excess
from launchfit.rules.rule import Objection


def surely_launched(kernel: KernelFacts, build: Build) -> bool:
    return any(not (site.unread or sizes.dispatch) for site, sizes in kernel.launches_on(build.target))


def needs_real_code(kernel: KernelFacts, build: Build) -> bool:
    """Returns whether a launched kernel looks like a stub. A sketch is no ground for that warning."""
    return build.code.body.kind != "works" and surely_launched(kernel, build)


def against_observed(rule: str, kind: BodyKind, does: str, attempt: Attempt) -> Iterator[Objection]:
    """Objects to a kernel that is a stub here, but had a body in the run or has one on other GPUs."""
    seen, build = attempt.site.observed, attempt.build
    if build and build.works_on and build.code.body.kind == kind:
        found = excess.unknown(rule, attempt, f"it works on {', '.join(build.works_on)}")
        found.severity, found.outcome, found.says = "warning", "fails", does
        yield found
    if not (seen and seen.had_body and build and build.code.body.kind == kind):
        return
    found = excess.unknown(rule, attempt, f"it {does}")
    # PyTorch does this: its widest elementwise kernels have a body only where it launches them.
    if build.has_working_instantiation:
        found.reason += " there, so the program likely picks another instantiation"
    else:
        found.severity, found.says = "warning", "may not work"
        found.doubt = "the program may choose another kernel there"
    yield found


def objections(rule: str, kind: BodyKind, does: str, kernel: KernelFacts) -> Iterator[Objection]:
    for build in kernel.builds.values() if Evidence.SOURCE in kernel.provides else ():
        launches = list(kernel.launches_on(build.target))
        if build.code.body.kind != kind or not launches:
            continue
        working = [other for other in kernel.builds.values() if other.code.body.kind == "works"]
        found = Objection(
            rule=rule,
            severity=None,
            kernel=kernel,
            target=build.target,
            outcome="unknown",
            says=does,
            reason="",
        )
        if not surely_launched(kernel, build):
            site, sizes = launches[0]
            chooser = sizes.dispatch.label if sizes.dispatch and not site.unread else "code that was not read"
            found.reason = f"it is a stub there, and whether the host picks it depends on {chooser}"
            found.severity = "note" if working else None
            if working or kind == "trap":
                yield found
            continue
        working = working or kernel.lazy.working_builds_elsewhere(kernel)
        vendor = vendor_of(build.target)
        is_blamed = kind == "trap" and (working or not vendor.has_cuda_arch)
        frames = next(iter(kernel.lazy.located(kernel, build.target).traps), ()) if is_blamed else ()
        guards = blame.guards_at(kernel, frames) or blame.guards_of_body(kernel, build)
        # Without `__CUDA_ARCH__`, a test of it is false everywhere, so no target shows the working side.
        if working or (guards and not vendor.has_cuda_arch):
            found.severity, found.outcome = "warning", "fails"
            found.reason = (
                f"it works on {blame.names(working)}"
                if working
                else f"no {vendor.label} target passes its guard"
            )
            launched = (
                Related(site.place.file, site.place.line, "launched here") for site, _ in launches[:1]
            )
            found.related = (*blame.blamed(guards), *blame.trail(frames, "it stops here"), *launched)
            found.help = "widen the guard, or have the host launch something else on these GPUs"
            yield found
        elif kind == "trap":
            found.reason = "it only traps, on every target"
            yield found
