"""Explains why a kernel has the bounds that it has on one target."""

from launchfit.facts.kernel import Build
from launchfit.model.vendors import vendor_of
from launchfit.rules.catalog import bound_dropped, bound_ignored, bound_redeclared


def why(build: Build) -> str:
    causes = [discard.reason for discard in bound_ignored.discards(build)]
    if conflict := bound_redeclared.conflict(build):
        causes.append(conflict[1])
    if causes:
        return "; ".join(causes)
    if not bound_dropped.has_bound(build):
        return "the compiler's default" if vendor_of(build.target).has_default_bound else "none is written"
    definitions = [declaration for declaration in build.declarations if declaration.is_definition]
    return "inherited from a declaration" if definitions and not definitions[-1].written else "as written"


def second(build: Build) -> int | None:
    """Returns the second argument of the launch bounds, unless the compiler discarded it."""
    return None if build.usage and build.usage.ignored else build.code.min_blocks
