"""The events that a run records: launches, kernels' settings, and writes to globals."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from launchfit.analysis.ir.module import Location
from launchfit.analysis.symbolic.frames import Frame
from launchfit.analysis.symbolic.objects import MemoryObject
from launchfit.analysis.symbolic.paths import PathCondition
from launchfit.analysis.symbolic.terms import Integer

Attribute = Literal[
    "smem", "smem-mode", "large-clusters", "carve-out", "cluster-x", "cluster-y", "cluster-z", "not-modelled"
]
Dims = tuple[Integer, Integer, Integer]

NOT_SET = -1
"""The value of a setting that this run has not made. An earlier run may have made it."""
UNCERTAIN = -2
"""The value of a setting that may have been made by unread code, or for another device."""
MAX_OPT_IN = -3
"""The value of an opt-in to as much shared memory as the GPU has."""


class StackEntry(NamedTuple):
    frame: Frame
    location: Location


Stack = tuple[StackEntry, ...]
"""A call stack, innermost first."""


class LaunchShape(NamedTuple):
    grid: Dims
    block: Dims
    smem: Integer
    cluster: Dims | None = None
    """The cluster's size. A side is 0 on the paths with no cluster."""
    cooperative: Integer = 0
    opt_in: Integer = NOT_SET
    large_clusters: Integer = NOT_SET
    carve_out: Integer = NOT_SET
    preferred_cluster: Dims | None = None
    is_not_modelled: Integer = 0
    """The condition that the launch has an attribute whose effect is not known."""
    inherits_opt_in: bool = False
    """True if other entry points can have run since the opt-in was made."""

    def values(self) -> list[Integer]:
        cluster = (
            *(self.cluster or ()),
            *(self.preferred_cluster or ()),
            self.carve_out,
            self.is_not_modelled,
        )
        return [
            *self.grid,
            *self.block,
            self.smem,
            *cluster,
            self.cooperative,
            self.opt_in,
            self.large_clusters,
        ]


@dataclass(eq=False)
class LaunchEvent:
    kernel: str | None
    stack: Stack
    path: PathCondition
    shape: LaunchShape
    no_alias: bool
    """True if the run has relied on the assumption `no-alias`."""
    branched_on_target: bool
    """True if the run has branched on a fact about the target, so that opaque values may depend on it."""


@dataclass(eq=False)
class LibraryEvent:
    """A launch by a library that picks its own sizes, such as CUB."""

    kernel: str
    stack: Stack


@dataclass(eq=False)
class SettingEvent:
    kernel: str | None
    stack: Stack
    path: PathCondition
    attribute: Attribute
    value: Integer


@dataclass(eq=False)
class FlagEvent:
    """A write to a global, which may say that something was done once and for all."""

    variable: MemoryObject
    path: PathCondition
