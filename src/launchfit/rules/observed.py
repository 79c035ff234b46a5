"""Judges launches that were seen to run: what the driver's answer means, and if it holds on another GPU."""

from collections.abc import Callable, Iterator
from math import prod

from launchfit.facts.kernel import Attempt
from launchfit.facts.observation import BAD_SIZES, INVALID_VALUE, Observation
from launchfit.model.judge import judge, register_ceiling
from launchfit.model.kernel import Kernel
from launchfit.model.limits import shape
from launchfit.model.nvidia import MOST_STACK
from launchfit.model.vendors import vendor_named_by, vendor_of
from launchfit.model.verdict import Limit, Verdict
from launchfit.rules.rule import RULE_OF, Objection

FROZEN = "the program may compile something else for this GPU; `launchfit dry-run` can tell"

_MODELLED = {
    BAD_SIZES: "invalid-value",
    INVALID_VALUE: "invalid-value",
    "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES": "out-of-resources",
    "CUDA_ERROR_INVALID_CLUSTER_SIZE": "invalid-cluster-size",
}


def as_it_ran(attempt: Attempt, seen: Observation, tested: Callable[[], list[Objection]]) -> list[Objection]:
    """Returns the objections on the GPU of the run.

    The driver's answer decides, and the rules only explain it.
    """
    if seen.error is None:
        return []
    verdict = _explanation(seen)
    if verdict and verdict.broken:
        rule, reason = RULE_OF[verdict.broken], verdict.reason or ""
        if own := [
            objection for objection in tested() if objection.rule == rule and objection.outcome == "fails"
        ]:
            return own
    else:
        rule, reason = _beyond_the_model(seen, seen.error)
    return [
        Objection(
            rule=rule,
            severity="error" if rule else None,
            kernel=attempt.kernel,
            target=attempt.target,
            site=attempt.site,
            outcome="fails" if rule else "unknown",
            says="cannot launch",
            reason=reason,
        )
    ]


def _explanation(seen: Observation) -> Verdict | None:
    """Returns the model's verdict on the driver's figures, if it agrees with the driver's answer."""
    if not seen.target:
        return None
    if seen.error == BAD_SIZES and (verdict := judge(Kernel(0), seen.launch, seen.target)).broken:
        return verdict
    if not seen.measured:
        return None
    verdict = judge(seen.measured, seen.launch, seen.target)
    return verdict if verdict.error == _MODELLED.get(seen.error or "", "") else None


def _beyond_the_model(seen: Observation, error: str) -> tuple[str, str]:
    """Returns the rule and the reason for an error. The rule is empty if the launch is not at fault."""
    threads = prod(seen.launch.block)
    if error == "CUDA_ERROR_NO_BINARY_FOR_GPU":
        return "no-image", "its library has no code that this GPU can load"
    if error == "CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE":
        reason = f"the {prod(seen.launch.grid):,} blocks of a cooperative launch do not fit the GPU at once"
        if seen.target and seen.measured:
            reason += f", at {judge(seen.measured, seen.launch, seen.target).blocks_per_sm:,} for each SM"
        return "cooperative-grid", reason
    if error == INVALID_VALUE and (seen.stack or 0) > MOST_STACK:
        return "stack", f"its frame is {seen.stack:,} bytes, and a thread may have {MOST_STACK:,}"
    if error not in _MODELLED:
        return "", f"it failed with {error}, which its sizes do not cause"
    if seen.max_threads is not None and threads > seen.max_threads:
        reason = f"the driver allows it {seen.max_threads:,} threads a block, not {threads:,}"
        return "exceeds-bound" if error == INVALID_VALUE else "registers", reason
    rule = "grid-dims" if "CLUSTER" in error else "block-dims"
    return rule, f"it failed with {error}, for a reason that CUDA does not report"


def doubt(attempt: Attempt, limit: Limit) -> str | None:
    """Returns why the recorded sizes may not be those that the program would use on this GPU."""
    seen, target = attempt.site.observed, attempt.target
    if seen is None or target.base == seen.gpu:
        return None
    if seen.recompiled:
        return FROZEN
    if seen.gpu and vendor_named_by(seen.gpu) is not vendor_of(target):
        return "a build for the other vendor may use other sizes"
    if seen.error and _rule_in_the_run(seen, seen.error) == RULE_OF[limit]:
        return None
    if limit == "shared-memory" and (seen.traced or seen.launch.smem_opt_in is not None):
        return "a program that opts in to large shared memory may choose the size by GPU"
    if limit == "cooperative-grid":
        return "a program that launches cooperatively may size the grid by GPU"
    if limit == "cluster":
        return "a program that uses clusters may choose them by GPU"
    if limit in ("launch-bound", "required-block") and not _has_the_same_bound(attempt, seen):
        return "its bound differs by GPU, and so may its block"
    if limit in ("registers", "launch-bound") and seen.asked_limit:
        return "the program asked the driver for this kernel's largest block, and may adapt to it"
    if limit == "registers" and seen.traced and _is_largest_block(seen):
        return "the block is the largest that fitted the GPU of the run, so the program may have asked for it"
    return None


def _rule_in_the_run(seen: Observation, error: str) -> str:
    verdict = _explanation(seen)
    return RULE_OF[verdict.broken] if verdict and verdict.broken else _beyond_the_model(seen, error)[0]


def _has_the_same_bound(attempt: Attempt, seen: Observation) -> bool:
    here, there = seen.compiled, attempt.build
    if not (here and there):
        return False
    return (here.launch_bound, here.required_block) == (there.launch_bound, there.code.required_block)


def _is_largest_block(seen: Observation) -> bool:
    if not seen.target or seen.registers is None:
        return False
    ceiling = register_ceiling(seen.registers, seen.target)
    return prod(seen.launch.block) == ceiling < seen.target.max_threads_per_block


def described(seen: Observation) -> Iterator[str]:
    launch = seen.launch
    parts = [f"launched with block {shape(launch.block)}", f"grid {shape(launch.grid)}"]
    if launch.cluster:
        parts.append(f"cluster {shape(launch.cluster)}")
    if launch.dynamic_smem:
        parts.append(f"{launch.dynamic_smem:,} bytes of dynamic shared memory")
    if seen.total_smem:
        parts.append(f"{seen.total_smem:,} bytes of shared memory")
    yield ", ".join(parts)
    if seen.error:
        yield f"it failed in the run, with {seen.error}"
