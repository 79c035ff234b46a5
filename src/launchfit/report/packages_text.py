"""Renders an inspection's first answers: whether it runs, what mends it, and a row for each package."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from launchfit.model.vendors import vendor_named_by
from launchfit.report.columns import bands
from launchfit.report.escape import printable
from launchfit.report.phrases import counted, driver_label, target_list
from launchfit.results.inspection import Inspection, LocalGpu, PackageRecord, Runs

_MOST_VERDICTS = 6
_VERDICTS: dict[Runs, str] = {"yes": "it runs", "partly": "it runs in part", "no": "it does not run"}


def has_package_table(report: Inspection) -> bool:
    """Returns whether to list the packages. One wheel's row would only repeat the matrix of its libraries."""
    return len(report.packages) > 1 or any(package.installed for package in report.packages)


def verdict(report: Inspection, gpu: str) -> str:
    """Returns the verdict on a GPU, with the driver that it needs or the steps that mend it."""
    text, driver = _VERDICTS[report.runs[gpu]], report.oldest_driver.get(gpu)
    if steps := report.steps.get(gpu):
        return f"{text}: {'; '.join(steps)}"
    if (vendor := vendor_named_by(gpu)) and not vendor.has_known_drivers:
        return f"{text}; which {vendor.platform} release it needs is not judged"
    return f"{text}, with {driver} or later" if driver else text


def verdict_lines(report: Inspection) -> list[str]:
    alike = defaultdict(list)
    for gpu in report.runs if report.packages else ():
        alike[verdict(report, gpu)].append(gpu)
    if len(alike) > _MOST_VERDICTS:
        # The steps for every GPU that the code was ever built for would bury the answer.
        alike.clear()
        for gpu, runs in report.runs.items():
            alike[_VERDICTS[runs] + ("" if runs == "yes" else "; name one with -t for the steps")].append(gpu)
    return [printable(f"On {target_list(gpus, report.targets)} {text}.") for text, gpus in alike.items()]


def package_lines(report: Inspection, width: int) -> list[str]:
    if not has_package_table(report):
        return []
    lines = _table(report.packages, list(report.coverage), width)
    owned = {file for package in report.packages for file in package.files}
    if others := sum(library.file not in owned for library in report.libraries):
        lines.append(f"In no package: {counted(others, 'file')} with GPU code.")
    return lines


def package_remarks(report: Inspection) -> Iterator[str]:
    """Yields what a "yes" leaves unsaid of the packages that the user chose."""
    for package in (package for package in report.packages if not package.required_by):
        running = [gpu for gpu, runs in package.runs.items() if runs == "yes"]
        if gpus := [gpu for gpu in running if package.coverage[gpu] == "jit"]:
            yield printable(
                f"{package.name} starts slowly on {target_list(gpus, report.targets)}, while it is compiled."
            )
        if gpus := [gpu for gpu in running if package.coverage[gpu] == "none"]:
            yield printable(
                f"{package.name}'s own kernels are all for other GPUs than "
                f"{target_list(gpus, report.targets)}; "
                "`launchfit dry-run` shows whether your program needs them."
            )


def machine_lines(report: Inspection, width: int) -> Iterator[str]:
    for gpu in report.machine:
        yield printable(machine_sentence(gpu))
        if has_package_table(report):
            yield from ("", *_table(gpu.packages, [gpu.target], width))


def machine_sentence(gpu: LocalGpu) -> str:
    driver = f" with {gpu.driver}" if gpu.driver else ""
    advice = f": {gpu.advice}" if gpu.advice else ""
    return f"On this machine's {gpu.product} ({gpu.target}){driver} {_VERDICTS[gpu.runs]}{advice}."


def package_rows(packages: Sequence[PackageRecord], gpus: Sequence[str]) -> list[list[str]]:
    """Returns the table of packages, with those that the user chose first."""
    rows = [["package", "version", *gpus, "driver", "comes with"]]
    rows += [
        [
            package.name,
            package.version,
            *(package.runs[gpu] for gpu in gpus),
            _drivers(package),
            package.required_by or "",
        ]
        for package in sorted(packages, key=lambda package: bool(package.required_by))
    ]
    return rows if any(package.required_by for package in packages) else [row[:-1] for row in rows]


def _table(packages: Sequence[PackageRecord], gpus: Sequence[str], width: int) -> list[str]:
    return bands(package_rows(packages, gpus), width, fixed=2)[1:]


def _drivers(package: PackageRecord) -> str:
    """Returns the range of oldest drivers over a package's GPUs, since a new GPU needs a new driver."""
    labels = sorted({driver_label(driver) for driver in package.oldest_driver.values()})
    return f"{labels[0]}..{labels[-1]}" if len(labels) > 1 else "".join(labels) or "-"
