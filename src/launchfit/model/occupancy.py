"""One launch on one target, beside the same launch at every other block size."""

from msgspec import Struct
from msgspec.structs import replace

from launchfit.model.judge import judge
from launchfit.model.kernel import Kernel
from launchfit.model.launch import Launch
from launchfit.model.verdict import Verdict
from launchfit.targets import Target

BLOCK_STEP = 32


class Occupancy(Struct, frozen=True):
    target: str
    launch: Launch
    verdict: Verdict
    by_block_size: dict[int, float]
    """Maps each multiple of 32 threads to its occupancy, which is 0 where the launch fails."""


def occupancy(kernel: Kernel, launch: Launch, target: Target) -> Occupancy:
    sizes = range(BLOCK_STEP, target.max_threads_per_block + 1, BLOCK_STEP)
    curve = {size: judge(kernel, replace(launch, block=(size, 1, 1)), target).occupancy for size in sizes}
    return Occupancy(target.name, launch, judge(kernel, launch, target), curve)
