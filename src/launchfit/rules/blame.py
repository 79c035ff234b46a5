"""Names the guard behind a fault, and the targets on its other side."""

from collections.abc import Iterable, Sequence

from launchfit.cpp.records import Guard
from launchfit.facts.build import Frames
from launchfit.facts.kernel import Build, KernelFacts
from launchfit.place import Place
from launchfit.results.finding import Related

_MOST_GUARDS = 2


def guards_at(kernel: KernelFacts, frames: Iterable[Place]) -> list[Guard]:
    return list(dict.fromkeys(guard for place in frames for guard in kernel.lazy.guards(place)))


def guards_of_head(kernel: KernelFacts, build: Build) -> list[Guard]:
    """Returns the guards that decide the kernel's bounds."""
    heads = (
        (Place(declaration.place.file, declaration.first_line), declaration.name_line)
        for declaration in build.declarations
    )
    return list(dict.fromkeys(guard for head in heads for guard in kernel.lazy.guards(*head)))


def guards_of_body(kernel: KernelFacts, build: Build) -> list[Guard]:
    bodies = (declaration for declaration in build.declarations if declaration.is_definition)
    return [guard for body in bodies for guard in kernel.lazy.guards(body.place, body.last_line)]


def blamed(guards: Sequence[Guard]) -> tuple[Related, ...]:
    return tuple(
        Related(guard.place.file, guard.place.line, f"the guard: {guard.text}")
        for guard in guards[:_MOST_GUARDS]
    )


def trail(frames: Frames, innermost: str) -> tuple[Related, ...]:
    return tuple(
        Related(place.file, place.line, "reached from here" if at else innermost)
        for at, place in enumerate(frames)
    )


def names(builds: Iterable[Build]) -> str:
    return ", ".join(build.target.name for build in builds)


def may_run(kernel: KernelFacts, build: Build) -> bool:
    """Returns False if the kernel has launches, and the host reaches none of them on this target."""
    return not (kernel.sites or kernel.is_named) or any(kernel.launches_on(build.target))
