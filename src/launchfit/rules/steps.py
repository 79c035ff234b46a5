"""Says whether what a user has installed runs on a GPU, and gives the fewest steps that mend it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from launchfit.facts.shortfall import Shortfall
from launchfit.model.drivers import Driver, parse_release
from launchfit.model.loading import Gpu
from launchfit.model.vendors import vendor_of
from launchfit.results.inspection import Runs

_MOST_NAMED = 4


def together(parts: Iterable[Runs]) -> Runs:
    found = set(parts) or {"yes"}
    return found.pop() if len(found) == 1 else "partly"


def steps(lacking: Mapping[str, Sequence[Shortfall]], gpu: Gpu) -> tuple[str, ...]:
    """Returns the steps that mend the shortfalls, with like steps merged.

    `lacking` is keyed by the package that the user chose, or by an empty name.
    """
    alike: dict[str, list[str]] = defaultdict(list)
    drivers: list[Driver] = []
    for name, shortfalls in lacking.items():
        proved = [shortfall for shortfall in shortfalls if not shortfall.doubt]
        if step := _replacement(proved, gpu):
            alike[step].append(name)
            continue
        drivers += (shortfall.driver_needed for shortfall in proved if shortfall.driver_needed)
        if any(shortfall.needs_xnack for shortfall in proved):
            alike["run with HSA_XNACK=1"].append("")
        if len(proved) < len(shortfalls):
            alike[
                f"the files{{of}} can't settle it; `launchfit dry-run -t {gpu.name} -- COMMAND` will"
            ].append(name)
    found = [step.format(of=_of(names)) for step, names in alike.items()]
    if drivers:
        found.insert(0, f"update to {max(drivers, key=lambda driver: parse_release(driver.cuda))}")
    return tuple(found)


def _of(names: Sequence[str]) -> str:
    known = sorted(filter(None, names), key=str.lower)
    more = f" and {len(known) - _MOST_NAMED:,} more" if known[_MOST_NAMED:] else ""
    return f" of {', '.join(known[:_MOST_NAMED])}{more}" if known else ""


def _replacement(shortfalls: Sequence[Shortfall], gpu: Gpu) -> str | None:
    if any(shortfall.other_vendor for shortfall in shortfalls):
        return f"install a {vendor_of(gpu.target).platform} build{{of}}"
    if any(shortfall.host for shortfall in shortfalls):
        return f"install a build{{of}} for {gpu.host or 'aarch64'}"
    unbuilt = [
        shortfall for shortfall in shortfalls if not (shortfall.driver_needed or shortfall.needs_xnack)
    ]
    return f"install a build{{of}} with {gpu.name}{_toolkits(unbuilt, gpu)}" if unbuilt else None


def _toolkits(shortfalls: Sequence[Shortfall], gpu: Gpu) -> str:
    """Returns the CUDA releases to ask for, if they matter, since packages name their builds by release."""
    first, last = gpu.target.first_cuda, gpu.target.last_cuda
    built = [shortfall.toolkit for shortfall in shortfalls if shortfall.toolkit]
    if first and built and max(built) < parse_release(first):
        return f", for CUDA {first} or later"
    if last and built and min(built) > parse_release(last):
        return f", for CUDA {last} or earlier"
    return ""
