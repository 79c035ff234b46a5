"""A dry run's allocation fails for good, because the product has too little memory.

Each product has the memory that it is sold with. The driver, the context and the vendors' libraries take some
hundreds of megabytes of that on a real GPU, and they are not counted, so a program that barely fits may still
fail. PyTorch's allocator frees its cache and tries again, and only its last failure counts.

It is a note where the program catches this very error. It is a warning where it catches every exception or
goes on to allocate less, where the size may rest on a kernel's output, or where the memory is not known.

## Example

```python
# launchfit dry-run -t rtx3090
import torch

scores = torch.zeros(100_000, 100_000, device="cuda")
```

## Fix

Use smaller batches or narrower types, or work through the data in parts.

```diff
-scores = torch.zeros(100_000, 100_000, device="cuda")
+scores = torch.zeros(100_000, 100_000, device="cuda", dtype=torch.bfloat16)
```
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from launchfit.facts.dry_launch import FailedAllocation
from launchfit.facts.kernel import Evidence
from launchfit.place import Place
from launchfit.results.finding import Finding, Related, Severity
from launchfit.results.sizes import binary_size
from launchfit.rules.rule import Rule

NAME = "out-of-memory"


def against_allocations(failed: Sequence[FailedAllocation]) -> Iterator[Finding]:
    alike: dict[tuple[Place, Severity, str | None], dict[tuple[str, str], FailedAllocation]] = defaultdict(
        dict
    )
    for allocation in failed:
        place = next(iter(allocation.calls), Place(""))
        alike[place, *_weighed(allocation)].setdefault((allocation.target, allocation.product), allocation)
    for (place, severity, doubt), by_product in alike.items():
        targets = tuple(dict.fromkeys(target for target, _ in by_product))
        says = {"error": "runs", "warning": "may run", "note": "goes on after running"}[severity]
        callers = next(iter(by_product.values())).calls[1:]
        yield Finding(
            rule=NAME,
            severity=severity,
            kernel=None,
            targets=targets,
            file=place.file or None,
            line=place.line or None,
            message=f"the program {says} out of memory on {', '.join(targets)}",
            notes=(*map(_reason, by_product.values()), *filter(None, [doubt])),
            help=None if severity == "note" else "use smaller batches or narrower types, or work in parts",
            related=tuple(Related(caller.file, caller.line, "called from here") for caller in callers),
        )


def _weighed(allocation: FailedAllocation) -> tuple[Severity, str | None]:
    if allocation.recovery == "handler":
        return "note", None
    if allocation.recovery:
        return "warning", "the program goes on, and may not have noticed"
    if since := allocation.doubted_since:
        return "warning", f"the program had read a kernel's output by then, at {since.text}"
    return ("error", None) if allocation.capacity else ("warning", "the product's memory is a guess")


def _reason(allocation: FailedAllocation) -> str:
    total = f" of its {binary_size(allocation.capacity)}" if allocation.capacity else ""
    return (
        f"on the {allocation.product} it asks for {binary_size(allocation.size)}, "
        f"with {binary_size(allocation.in_use)}{total} in use"
    )


RULE = Rule(name=NAME, manual=__doc__, needs=Evidence.LAUNCHES, against_allocations=against_allocations)
