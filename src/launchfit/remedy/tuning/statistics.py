"""Decides from kernel times whether a gain is larger than the noise."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean, stdev

from launchfit.results.tuning import Ratio

LEAST_GAIN = 0.01
"""The smallest gain that counts. Where the code lands in memory can do this much, in every run alike."""

_WARM_UP_SHARE = 0.1
# Student's t for a two-sided 95% interval, by degrees of freedom. Between entries the wider one is taken.
_T = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776, 5: 2.571, 6: 2.447, 7: 2.365, 9: 2.262, 14: 2.145, 29: 2.045}


def time_of_a_launch(launches: Iterable[tuple[str, int]]) -> float:
    """Returns the mean time of a launch, from (kernel name, nanoseconds) pairs in launch order.

    The first tenth of each instantiation's launches are its warm-up, and are left out.
    """
    by_name: dict[str, list[int]] = defaultdict(list)
    for name, nanoseconds in launches:
        by_name[name].append(nanoseconds)
    warm = [times[math.ceil(len(times) * _WARM_UP_SHARE) :] or times for times in by_name.values()]
    return max(fmean(map(fmean, warm), weights=list(map(len, by_name.values()))), 1.0)


def ratio(times: Sequence[float], original: Sequence[float]) -> Ratio:
    """Returns the geometric mean of the times over the original's, with its confidence interval.

    Runs of the same round are paired, so that a slow drift cancels.
    """
    logs = [math.log(time / base) for time, base in zip(times, original, strict=True)]
    quantile = _T[max(freedom for freedom in _T if freedom < len(logs))]
    mean, margin = fmean(logs), quantile * stdev(logs) / math.sqrt(len(logs))
    return Ratio(math.exp(mean), math.exp(mean - margin), math.exp(mean + margin))


def is_gain(measured: Ratio) -> bool:
    return measured.high < 1 and measured.mean <= 1 - LEAST_GAIN
