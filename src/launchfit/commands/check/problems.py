"""Says what a check could not read, once for each cause."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from launchfit.errors import LaunchfitError
from launchfit.evidence.source.compile import diagnostics
from launchfit.evidence.source.compile.unit import Failure, Unit
from launchfit.evidence.source.kernel_facts import Compilation
from launchfit.facts.provenance import Problem, Remarks
from launchfit.jobs.runner import Runner
from launchfit.model.vendors import VENDORS
from launchfit.rules.findings import Show

NOT_ASKED = "--kernels-only was given"

_OTHER_VENDOR = {
    "amd": ("cuda", "cub", "thrust/", "nv/", "mma.h", "cooperative_groups"),
    "nvidia": ("hip", "roc"),
}
_FROM_HIPS_HEADER = re.compile(
    r"(?:undeclared identifier|unknown type name) '?(?:(?:block|thread)Idx|(?:block|grid)Dim|dim3|__hipPush"
    r"|__launch_bounds__|__syncthreads)"
)
_INCLUDE_HIP = (
    "\nUnlike nvcc, HIP includes no header by itself. "
    "Add #include <hip/hip_runtime.h>, or pass --hip-flags='-include hip/hip_runtime.h'."
)
_HIPIFY = "\nCUDA source must be hipified first."


def with_all_headers(
    units: Sequence[Unit], runner: Runner, tell: Callable[[Problem], None], remarks: Remarks
) -> list[Unit]:
    """Preprocesses every file before any is compiled, and tells of a missing header as soon as it is met."""

    def vet(unit: Unit) -> Problem | None:
        header = _missing_header(unit)
        if header is None or (unit.optional and _is_foreign(unit.vendor, header)):
            return None
        cure = (
            _HIPIFY
            if unit.vendor == "amd" and _is_foreign(unit.vendor, header)
            else ("\nInstall or generate it, or name its folder: launchfit check ... -- -I FOLDER")
        )
        language = VENDORS[unit.vendor].language
        problem = Problem(unit.file, f"it does not compile as {language}: {header} was not found{cure}")
        tell(problem)
        return problem

    problems = runner.map_jobs(vet, units)
    remarks.problems += filter(None, problems)
    return [unit for unit, problem in zip(units, problems, strict=True) if not problem]


def _missing_header(unit: Unit) -> str | None:
    """Returns the missing header that stops the compile on every target, if there is one."""
    header = None
    for target in unit.targets:
        try:
            messages = unit.preprocess(unit.recipe(target).expand).messages
        except LaunchfitError:
            return None  # The compile meets this again, and reports it.
        if not (header := diagnostics.missing_header(messages)):
            return None
    return header


def _is_foreign(vendor: str, header: str) -> bool:
    """Returns whether a header belongs to the other vendor's toolkit."""
    return header.startswith(_OTHER_VENDOR[vendor])


def is_reportable(compilation: Compilation, sound: Sequence[Unit], show: Show, remarks: Remarks) -> bool:
    """Returns whether a file's results go in the report, and remarks why if not.

    `sound` are the units that compile.
    """
    unit, host = compilation.unit, compilation.host
    if compilation.compiles_somewhere:
        if host.unread not in (None, NOT_ASKED):
            message = (
                f"launches were not read: {host.unread}\n--kernels-only checks the register ceilings alone."
            )
            remarks.problems.append(Problem(unit.file, message, launches_unread=True))
        remarks.notices += (f"{show(unit.file)}: {caveat}" for caveat in host.caveats)
        return True
    failure, language = next(iter(compilation.failures.values())), VENDORS[unit.vendor].language
    header, foreign = diagnostics.missing_header(failure.messages), _is_the_other_vendors(unit, failure)
    if not (header or foreign) and any(other.file == unit.file for other in sound):
        return True
    if foreign and unit.optional and any(other.vendor == unit.vendor for other in sound):
        remarks.notices.append(
            f"{show(unit.file)} is not {language} source, so it is checked only for the other vendor"
        )
        return False
    remarks.problems.append(does_not_compile(unit, failure))
    return False


def does_not_compile(unit: Unit, failure: Failure) -> Problem:
    advice = _HIPIFY if unit.vendor == "amd" and _is_the_other_vendors(unit, failure) else ""
    excerpt = diagnostics.excerpt(failure.messages)
    if _lacks_hips_header(unit, failure) and "'cuda" not in failure.messages:
        excerpt, advice = excerpt.partition("\n")[0], _INCLUDE_HIP
    return Problem(unit.file, f"it does not compile as {VENDORS[unit.vendor].language}:\n{excerpt}{advice}")


def _is_the_other_vendors(unit: Unit, failure: Failure) -> bool:
    header = diagnostics.missing_header(failure.messages) or ""
    calls_cuda = unit.vendor == "amd" and "'cuda" in failure.messages
    return _is_foreign(unit.vendor, header) or calls_cuda or _lacks_hips_header(unit, failure)


def _lacks_hips_header(unit: Unit, failure: Failure) -> bool:
    return (
        unit.vendor == "amd"
        and bool(_FROM_HIPS_HEADER.search(failure.messages))
        and not unit.includes("hip_runtime.h")
    )


def by_cause(problems: Iterable[Problem]) -> list[Problem]:
    files: dict[tuple[str, bool], dict[str, None]] = defaultdict(dict)
    for problem in problems:
        files[problem.message, problem.launches_unread] |= dict.fromkeys(problem.files)
    return [
        Problem(next(iter(own), None), message, tuple(own)[1:], unread)
        for (message, unread), own in files.items()
    ]
