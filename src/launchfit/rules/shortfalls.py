"""Makes the `no-image` findings of binaries.

`inspect --coverage` needs no other rule, and starts sooner without the engine.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from launchfit.cpp.names import demangle, short_name
from launchfit.facts.shortfall import Shortfall
from launchfit.model.loading import Gpu
from launchfit.model.vendors import vendor_of
from launchfit.results.finding import Finding, Severity

NAME = "no-image"

_KERNELS_NAMED = 3


def shortfall_findings(shortfalls: Sequence[tuple[Shortfall, Gpu]]) -> Iterator[Finding]:
    alike: dict[tuple[Shortfall, Severity, str], list[Gpu]] = defaultdict(list)
    for shortfall, gpu in shortfalls:
        alike[shortfall, _severity(shortfall, gpu), gpu.target.vendor].append(gpu)
    for (shortfall, severity, _), gpus in alike.items():
        kernels = tuple(map(demangle, shortfall.missing_symbols))
        yield Finding(
            rule=NAME,
            severity=severity,
            kernel=kernels[0] if kernels else None,
            targets=tuple(gpu.name for gpu in gpus),
            file=shortfall.file,
            message=_message(shortfall, ", ".join(gpu.name for gpu in gpus)),
            notes=tuple(_notes(shortfall, kernels)),
            help=None if shortfall.covered_by or shortfall.harmless_because else _help(shortfall, gpus),
            instantiations=kernels,
        )


def _severity(shortfall: Shortfall, gpu: Gpu) -> Severity:
    if not gpu.named or shortfall.covered_by or shortfall.harmless_because:
        return "note"
    return "warning" if shortfall.doubt or shortfall.needs_xnack else "error"


def _message(shortfall: Shortfall, gpus: str) -> str:
    name = shortfall.package or shortfall.file.rstrip("/").rpartition("/")[2]
    if shortfall.host:
        return f"{name} is built for {shortfall.host}, so it cannot run beside {gpus}"
    where = f"{gpus} with this driver" if shortfall.driver_needed else gpus
    if shortfall.needs_xnack:
        return f"{name} loads on {gpus} only with xnack on"
    if shortfall.coverage == "none":
        return f"{name} has no code that loads on {where}"
    count = len(shortfall.missing_symbols)
    kernels = "some kernels" if not count else "1 kernel" if count == 1 else f"{count:,} kernels"
    return f"{name} has no code for {kernels} on {where}"


def _notes(shortfall: Shortfall, kernels: Sequence[str]) -> Iterator[str]:
    built = ", ".join(shortfall.architectures)
    if shortfall.host:
        yield "that product comes with an Arm CPU; name its architecture to judge the device code alone"
    elif shortfall.coverage == "partial" and shortfall.missing_modules:
        yield f"{shortfall.missing_modules:,} of its {shortfall.modules:,} modules are built only for {built}"
    else:
        yield f"it is built for {built}"
    if kernels:
        more = len(kernels) - _KERNELS_NAMED
        named = ", ".join(map(short_name, kernels[:_KERNELS_NAMED]))
        yield f"missing: {named} and {more:,} more" if more > 0 else f"missing: {named}"
    if shortfall.driver_needed:
        yield f"there it needs {shortfall.driver_needed} or later"
    if remark := shortfall.harmless_because or shortfall.doubt:
        yield remark
    if shortfall.covered_by:
        yield f"the alternative {shortfall.covered_by.rpartition('/')[2]} covers this"


def _help(shortfall: Shortfall, gpus: Sequence[Gpu]) -> str:
    if shortfall.host:
        return f"use a build for {gpus[0].host}"
    if shortfall.other_vendor:
        platform = vendor_of(gpus[0].target).platform
        return f"it has code only for the other vendor; use a {platform} build, if there is one"
    if shortfall.needs_xnack:
        return "run with HSA_XNACK=1, or build with no xnack setting"
    if shortfall.driver_needed:
        return "update the driver, or use a build from an older CUDA toolkit"
    flags = [vendor_of(gpu.target).build_flag(gpu.as_target()) for gpu in gpus]
    # A flag of several words is too long to repeat for each GPU.
    if flags[1:] and " " in flags[0]:
        return f"use a build made with {flags[0]}, and likewise for the others"
    return f"use a build made with {' '.join(flags)}"
