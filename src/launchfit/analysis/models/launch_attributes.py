"""The attributes that come with one launch, and how they combine with the kernel's own."""

from collections.abc import Callable
from typing import NamedTuple

from launchfit.analysis.models.events import MAX_OPT_IN, NOT_SET, UNCERTAIN, Attribute, Dims, LaunchShape
from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.terms import Integer, Value

ReadWord = Callable[[int], Value]
"""A function that returns the 32-bit word at an offset."""

# These are values of cudaLaunchAttributeID. The harmless ones are about order, priority and caches.
_COOPERATIVE, _CLUSTER, _PREFERRED_CLUSTER, _CARVE_OUT, _CLUSTER_MODE, _SMEM_MODE = 2, 4, 11, 14, 17, 18
_HARMLESS = (0, 1, 3, 5, 6, 7, 8, 9, 10, 12, 13, 16)
_MODELLED = (_COOPERATIVE, _CLUSTER, _PREFERRED_CLUSTER, _CARVE_OUT, _CLUSTER_MODE, _SMEM_MODE)
_ENTRY_SIZE, _VALUE_OFFSET = 72, 8
_MOST_ATTRIBUTES = 16
_REQUIRED: tuple[Attribute, ...] = ("cluster-x", "cluster-y", "cluster-z")


class LaunchAttributes(NamedTuple):
    """The attributes given with one launch.

    A mode is 0 by default, 1 for portable sizes only, and more for larger ones.
    """

    cooperative: Integer = 0
    cluster: Dims = (0, 0, 0)
    preferred_cluster: Dims = (0, 0, 0)
    carve_out: Integer = NOT_SET
    cluster_mode: Integer = 0
    smem_mode: Integer = 0
    is_not_modelled: Integer = 0

    def with_attribute(self, is_present: Integer, number: Value, read: ReadWord) -> "LaunchAttributes":
        """Returns these attributes with one more, of id `number`, on the paths where it is present."""

        def word(kind: int, old: Integer, at: int = 0) -> Integer:
            applies = terms.all_of((is_present, terms.compare("eq", number, kind)))
            return old if applies == 0 else terms.integer(terms.choose(applies, read(4 * at), old))

        def dims(kind: int, old: Dims) -> Dims:
            return word(kind, old[0]), word(kind, old[1], 1), word(kind, old[2], 2)

        is_known = terms.any_of(terms.compare("eq", number, kind) for kind in (*_MODELLED, *_HARMLESS))
        return LaunchAttributes(
            word(_COOPERATIVE, self.cooperative),
            dims(_CLUSTER, self.cluster),
            dims(_PREFERRED_CLUSTER, self.preferred_cluster),
            word(_CARVE_OUT, self.carve_out),
            word(_CLUSTER_MODE, self.cluster_mode),
            word(_SMEM_MODE, self.smem_mode),
            terms.any_of((self.is_not_modelled, terms.all_of((is_present, terms.negate(is_known))))),
        )

    def applied_to(self, shape: LaunchShape, setting: Callable[[Attribute], Integer]) -> LaunchShape:
        """Returns the shape with these attributes, which override the kernel's own that `setting` gives."""
        mode = terms.choose(terms.truth(self.smem_mode), self.smem_mode, setting("smem-mode"))
        by_mode = terms.choose(terms.compare("le", 1, mode), NOT_SET, setting("smem"))
        by_launch = terms.arithmetic("sub", self.cluster_mode, 1)
        cluster, is_unclear = self._cluster([setting(side) for side in _REQUIRED])
        keeps_carve_out = terms.compare("eq", self.carve_out, NOT_SET)
        is_set = terms.negate(terms.compare("eq", setting("not-modelled"), NOT_SET))
        return shape._replace(
            cluster=None if cluster[0] == 0 else cluster,
            preferred_cluster=None if self.preferred_cluster[0] == 0 else self.preferred_cluster,
            cooperative=terms.any_of((shape.cooperative, terms.truth(self.cooperative))),
            opt_in=terms.integer(terms.choose(terms.compare("le", 2, mode), MAX_OPT_IN, by_mode)),
            large_clusters=terms.choose_integer(
                terms.truth(self.cluster_mode), by_launch, setting("large-clusters")
            ),
            carve_out=terms.choose_integer(keeps_carve_out, setting("carve-out"), self.carve_out),
            is_not_modelled=terms.any_of((self.is_not_modelled, is_unclear, is_set)),
        )

    def _cluster(self, required: list[Integer]) -> tuple[Dims, Integer]:
        """Returns the cluster, and whether the required one is partly set or is not the launch's."""
        if all(side == NOT_SET for side in required):
            return self.cluster, 0
        is_set = [terms.compare("le", 1, side) for side in required]
        is_required, is_given = terms.any_of(is_set), terms.truth(self.cluster[0])
        sides = [terms.choose_integer(known, side, 1) for known, side in zip(is_set, required, strict=True)]
        pairs = list(zip(self.cluster, sides, strict=True))
        agrees = terms.any_of(
            (terms.negate(is_given), terms.all_of(terms.compare("eq", *pair) for pair in pairs))
        )
        x, y, z = (
            terms.choose_integer(is_given, own, terms.choose_integer(is_required, side, 0))
            for own, side in pairs
        )
        is_unclear = terms.all_of((is_required, terms.negate(terms.all_of((*is_set, agrees)))))
        return (x, y, z), terms.any_of((is_unclear, terms.compare("eq", required[0], UNCERTAIN)))


def read_attributes(read: ReadWord, count: Integer) -> LaunchAttributes:
    """Reads an array of `cudaLaunchAttribute`."""
    attributes = LaunchAttributes()
    for at in range(_MOST_ATTRIBUTES):
        start = at * _ENTRY_SIZE
        if (is_present := terms.less(at, count)) == 0 or (number := read(start)) is None:
            return attributes
        attributes = attributes.with_attribute(
            is_present,
            number,
            lambda offset, at=start: read(at + _VALUE_OFFSET + offset),  # type: ignore[misc]
        )
    return attributes._replace(
        is_not_modelled=terms.any_of((attributes.is_not_modelled, terms.less(_MOST_ATTRIBUTES, count)))
    )
