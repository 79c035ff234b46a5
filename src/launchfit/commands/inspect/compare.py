"""Implements `inspect --compare`, which lists how each GPU differs from the one that the user owns."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from launchfit.cpp.names import matches, template_name
from launchfit.evidence.binary.library import Image
from launchfit.evidence.binary.plan import LoadPlan
from launchfit.facts.difference import Profile
from launchfit.model.code import Figures
from launchfit.model.loading import Gpu, base_name
from launchfit.place import Place
from launchfit.rules.differences import Row, of_figures


def compared(
    plans: Sequence[LoadPlan], owned: str, name_of: Callable[[str], str], blocks: Mapping[str, int]
) -> Iterator[Row]:
    for plan in plans:
        place, reference = (
            Place(plan.library.file),
            next((gpu for gpu in plan.gpus if gpu.name == owned), None),
        )
        for gpu in (other for other in plan.gpus if reference and other is not reference):
            assert reference
            for at, (ours, theirs) in enumerate(zip(plan.loaded[gpu.name], plan.loaded[owned], strict=True)):
                if theirs and (text := _image_text(ours, gpu)) and text != _image_text(theirs, reference):
                    yield Row(
                        gpu.name,
                        "image",
                        place,
                        f"{text}, unlike on {owned}",
                        not ours,
                        str(at),
                        place.file + text,
                    )
                if not (ours and theirs and ours[0].contents and theirs[0].contents):
                    continue
                for symbol, figures in ours[0].contents.kernels.items():
                    if (before := theirs[0].contents.kernels.get(symbol)) and _may_be_worse(
                        figures, before, blocks
                    ):
                        name = name_of(symbol)
                        given = [threads for glob, threads in blocks.items() if matches(glob, name)][-1:]
                        new, old = _profile(figures, gpu, *given), _profile(before, reference, *given)
                        if new and old:
                            yield from of_figures(name, place, new, old, place.file + template_name(name))


def _may_be_worse(new: Figures, old: Figures, blocks: Mapping[str, int]) -> bool:
    """Returns whether a kernel may be worse off. This test saves demangling most of a library's names."""
    grew = (new.registers or 0) > (old.registers or 0) or _spills(new) > _spills(old)
    return grew or bool(blocks) or bool(new.kernel and new.kernel.required_block)


def _spills(figures: Figures) -> int:
    return figures.spill_bytes or 0


def _image_text(images: Sequence[Image], gpu: Gpu) -> str | None:
    if not images:
        return "a module has no code for it"
    code = images[0].code
    if code.portable:
        return f"the driver compiles a module from {code.architecture}"
    return (
        None
        if base_name(code.architecture) == gpu.target.base
        else f"a module runs its code for {code.architecture}"
    )


def _profile(figures: Figures, gpu: Gpu, threads: int | None = None) -> Profile | None:
    if not figures.kernel or figures.stub:
        return None
    x, y, z = figures.kernel.required_block or (0, 0, 0)
    return Profile(
        gpu.target, figures.kernel, figures.registers or 0, _spills(figures), threads or x * y * z or None
    )
