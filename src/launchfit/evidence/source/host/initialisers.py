"""Computes the initial value of another file's static once, for all the files that read it.

A project's cache of facts about the GPU is such a static, and every file with a launch reads it.
"""

from collections.abc import Callable

from msgspec import Struct

from launchfit.analysis.ir.module import IrModule
from launchfit.analysis.models.prelude import LAYOUT
from launchfit.analysis.symbolic.flat import FlatTerms, Memo, flattened, restored
from launchfit.analysis.symbolic.globals import Globals, Initialised
from launchfit.evidence.source.host.linking import Consulted, RecordingLinkage


class _Cached(Struct, frozen=True):
    consulted: Consulted
    cells: list[tuple[int, int]] = []
    """The offset and size of each value."""
    values: FlatTerms | None = None
    """The values, or None if they mean nothing outside the run that made them."""
    launches: bool = False


class SharedInitialisers:
    def __init__(
        self,
        linkage: RecordingLinkage,
        memo: Memo,
        variables_of: Callable[[RecordingLinkage], Globals],
        question: object,
    ) -> None:
        """Takes as `question` everything else that `variables_of` depends on, for the cache key."""
        self._linkage, self._memo = linkage, memo
        self._variables_of, self._question = variables_of, question

    def __call__(self, module: IrModule, name: str) -> Initialised | None:
        if not any(variable.startswith(LAYOUT) for variable in module.variables):
            return None  # a plain file does not say how the runtime's structs are laid out
        # A run of its own keeps the result from depending on which file asks first.
        apart = self._linkage.starting_at(module)
        key = "initialiser", apart.home_key, name, self._question
        kept = self._memo.get(key, _Cached)
        if kept is None or not kept.consulted.still_holds(apart.table):
            self._memo.put(key, kept := self._work_out(apart, name))
        self._linkage.consulted.take_in(kept.consulted)
        if kept.values is None:
            return None
        pairs = zip(kept.cells, restored(kept.values), strict=True)
        return Initialised({at: (size, value) for (at, size), value in pairs}, kept.launches)

    def _work_out(self, linkage: RecordingLinkage, name: str) -> _Cached:
        content, launches = self._variables_of(linkage).initialised(linkage.home, name)
        values = flattened([value for _, value in (content or {}).values()])
        if content is None or not values.is_plain:
            return _Cached(linkage.consulted)
        return _Cached(linkage.consulted, [(at, size) for at, (size, _) in content.items()], values, launches)
