"""A run's launches, as evidence for sizes that the source leaves to run time."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from launchfit.evidence.run.read import read_run
from launchfit.evidence.run.run import RunLaunch
from launchfit.evidence.run.sizes import MOST_STATIC_NVIDIA, least_sizes
from launchfit.facts.names import best_matches, identifier
from launchfit.facts.observation import SeenSizes
from launchfit.facts.provenance import Remarks


class Recordings:
    """Recordings and traces. Launches that the driver refused count too."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._runs = {path: read_run(path) for path in paths}

    def names(self) -> list[str]:
        """Returns the names of the kernels that have a symbol, and so are spelt as a compiler would."""
        return [kernel.name for run in self._runs.values() for kernel in run.kernels() if kernel.symbol]

    def launches_of(self, kernels: Iterable[str], remarks: Remarks) -> dict[str, list[SeenSizes]]:
        """Maps each kernel's demangled name to the sizes that it was launched with."""
        namesakes = defaultdict(list)
        for name in dict.fromkeys(kernels):
            namesakes[identifier(name)].append(name)
        found: dict[str, dict[SeenSizes, None]] = defaultdict(dict)
        for path, run in self._runs.items():
            meant = {
                kernel: best_matches(kernel.name, namesakes.get(identifier(kernel.name), ()), kernel.speller)
                for kernel in run.kernels()
            }
            for launch in run.launches:
                if len(names := meant[launch.kernel]) == 1:
                    found[names[0]][_observed(launch)] = None
            unused = [*run.warnings]
            unused += [
                f"{kernel.name} could be several kernels, so it is not used"
                for kernel in meant
                if meant[kernel][1:]
            ]
            unused += [] if any(meant.values()) else ["none of its kernels is launched in these files"]
            remarks.notices += [f"{path}: {notice}" for notice in dict.fromkeys(unused)]
        return {name: list(launches) for name, launches in found.items()}


def _observed(launch: RunLaunch) -> SeenSizes:
    sizes = least_sizes(launch)
    # A small total fits every GPU, however it is split.
    unknown = launch.smem_doubt is None or (launch.total_smem or 0) > MOST_STATIC_NVIDIA
    return SeenSizes(sizes.block, sizes.grid, None if unknown else sizes.dynamic_smem, sizes.smem_opt_in)
