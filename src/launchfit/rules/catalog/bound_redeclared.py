"""The declarations of a kernel disagree on its bounds, or the compiler loses the bound between them.

The last declaration that gives bounds wins, in silence, so a caller that trusts the header may be refused.
HIP's macro also fails in two ways: a template that is launched before its bounded definition gets the default
bound, and one that is declared with a dependent bound and defined without it gets a bound of 1.

## Example

```cuda
// launchfit check -t sm_80
__global__ void __launch_bounds__(512) clear(float* values);
void run(float* values) { clear<<<1, 128>>>(values); }
__global__ void __launch_bounds__(128) clear(float* values) { values[threadIdx.x] = 0; }
```

## Fix

Write the same bounds on every declaration.

```diff
-__global__ void __launch_bounds__(512) clear(float* values);
+__global__ void __launch_bounds__(128) clear(float* values);
```
"""

from collections.abc import Iterator

from launchfit.cpp.records import BoundAttribute
from launchfit.facts.kernel import Build, Evidence, KernelFacts
from launchfit.model.vendors import vendor_of
from launchfit.results.finding import Related, Severity
from launchfit.rules import blame
from launchfit.rules.rule import Objection, Rule

NAME = "bound-redeclared"


def against_kernel(kernel: KernelFacts) -> Iterator[Objection]:
    for build in kernel.builds.values():
        if found := conflict(build):
            says = [
                (declaration.place, str(declaration.bounds or "no bounds"))
                for declaration in build.declarations
            ]
            related = (Related(place.file, place.line, f"declared with {bounds}") for place, bounds in says)
            yield Objection(
                rule=NAME,
                severity=found[0],
                kernel=kernel,
                target=build.target,
                says="is declared with different bounds",
                reason=found[1],
                help="write the same __launch_bounds__ on every declaration",
                related=(*related, *blame.blamed(blame.guards_of_head(kernel, build))),
            )


def conflict(build: Build) -> tuple[Severity, str] | None:
    last, emitted = build.written, build.code.launch_bound
    if last is None or len(build.declarations) < 2:
        return None
    earlier = [
        declaration.bounds
        for declaration in build.declarations
        if declaration.bounds and not _same(declaration.bounds, last)
    ]
    if earlier:
        known = None not in (*earlier[0].values, *last.values) or len(earlier[0].values) != len(last.values)
        verb = "disagree" if known else "may disagree"
        return (
            "warning" if known else "note",
            f"{earlier[0]} and {last} {verb}; it gets {emitted or 'no'} threads",
        )
    contested = any(
        attribute.spelling != "launch_bounds"
        for declaration in build.declarations
        for attribute in declaration.written
    )
    lost = emitted != last.values[0] if last.values[0] else emitted == 1
    if lost and not contested:
        later = (
            "; a clang with a native launch_bounds attribute keeps it"
            if vendor_of(build.target).loses_redeclared_bounds
            else ""
        )
        return "warning", f"the compiler lost {last}, and gave it {emitted or 'no bound'}{later}"
    return None


def _same(first: BoundAttribute, other: BoundAttribute) -> bool:
    return first.expanded == other.expanded or (first.values == other.values and None not in first.values)


RULE = Rule(name=NAME, manual=__doc__, needs=Evidence.SOURCE, against_kernel=against_kernel)
