"""Records of what source text says of a kernel.

They are kept apart from their readers, whose patterns are slow to compile.
"""

from typing import Literal

from msgspec import Struct

from launchfit.place import Place

Spelling = Literal["launch_bounds", "raw", "amdgpu_flat_work_group_size", "amdgpu_waves_per_eu"]


class BoundAttribute(Struct, frozen=True):
    """One attribute that sets a bound. `raw` is `launch_bounds` without HIP's macro."""

    spelling: Spelling
    arguments: tuple[str, ...]
    expanded: tuple[str, ...]
    """The arguments with named constants filled in, and template parameters as `$0`, `$1`."""
    values: tuple[int | None, ...] = ()
    """The arguments' values for one instantiation, where they can be worked out."""

    def __str__(self) -> str:
        name = "__launch_bounds__" if self.spelling in ("launch_bounds", "raw") else self.spelling
        values = self.values or (None,) * len(self.arguments)
        shown = (
            text if value is None else str(value) for text, value in zip(self.arguments, values, strict=True)
        )
        return f"{name}({', '.join(shown)})"


class Declaration(Struct, frozen=True, kw_only=True):
    """One declaration of a kernel, or of another function that has a bound."""

    name: str
    """The name with its scope."""
    signature: str
    """A text that is equal for all declarations of one function."""
    place: Place
    """The place of `__global__`, or of the name if the function is not a kernel."""
    first_line: int
    name_line: int
    last_line: int
    is_kernel: bool
    is_definition: bool
    template_parameters: tuple[str, ...] = ()
    written: tuple[BoundAttribute, ...] = ()

    @property
    def bounds(self) -> BoundAttribute | None:
        return next((bound for bound in self.written if bound.spelling == "launch_bounds"), None)


class Guard(Struct, frozen=True):
    """A test of the architecture or the vendor in the source."""

    place: Place
    text: str
    exact: bool = False
    """True if it picks single architectures, not a range."""
    names_amd: bool = False
