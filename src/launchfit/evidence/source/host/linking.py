"""Works out which files make one program, and what each needs from the others."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache

from msgspec import Struct

from launchfit.analysis.ir.module import IrModule
from launchfit.analysis.symbolic.index import ModuleIndex

_MOST_LOADED_BYTES = 200 << 20
"""The most IR of other files that one file's analysis loads. Past it, their functions count as unread."""


class SymbolTable(Struct, frozen=True):
    """The symbols of one program, and the files that define, use and change them."""

    definers: dict[str, str] = {}
    users: dict[str, list[str]] = {}
    changers: dict[str, list[str]] = {}
    launchers: frozenset[str] = frozenset()
    setters: frozenset[str] = frozenset()
    bound: frozenset[str] = frozenset()
    keys: dict[str, str] = {}
    """Maps a file to the cache key of its IR."""
    is_whole: bool = True
    """False if the program is known to have files that were not read, which may call any function."""

    @property
    def is_alone(self) -> bool:
        return len(self.keys) <= 1


def programs(indexes: Mapping[str, ModuleIndex]) -> dict[str, frozenset[str]]:
    """Maps each file to the files that may be linked with it.

    A file with `main` takes in the files that define what it needs, as a linker takes them from a library.
    The files that none takes may belong to any program that they call into, or to a library of their own.
    """
    starts = [file for file, index in indexes.items() if "main" in index.defines]
    library = frozenset(indexes.keys() - starts)
    definers = defaultdict(list)
    for file in sorted(library):
        for symbol in indexes[file].defines:
            definers[symbol].append(file)
    linked = [_taken_by(start, indexes, definers) for start in starts]
    loose = library.difference(*linked)
    members: dict[str, frozenset[str]] = dict.fromkeys(loose, library)
    for program in linked:
        offered = {symbol for file in program for symbol in indexes[file].defines}
        callers = {file for file in loose if not offered.isdisjoint(indexes[file].needs)}
        whole = program | callers
        members |= {file: members[file] | whole if file in members else whole for file in program}
    return members


def _taken_by(
    start: str, indexes: Mapping[str, ModuleIndex], definers: Mapping[str, list[str]]
) -> frozenset[str]:
    members, defined = [start], set(indexes[start].defines)
    for file in members:
        for symbol in (*indexes[file].needs, *indexes[file].weakly_defines):
            if symbol not in defined and len(found := definers.get(symbol, [])) == 1:
                members += found
                defined.update(indexes[found[0]].defines)
    return frozenset(members)


def symbol_table(
    indexes: Mapping[str, ModuleIndex], keys: Mapping[str, str], *, is_whole: bool
) -> SymbolTable:
    """Builds a program's table.

    A symbol that two files define belongs to two programs, so neither definition is followed.
    """

    def files_by(symbols_of: Callable[[ModuleIndex], Iterable[str]]) -> dict[str, list[str]]:
        found = defaultdict(list)
        for file in sorted(indexes):
            for symbol in symbols_of(indexes[file]):
                found[symbol].append(file)
        return dict(found)

    defined = files_by(lambda index: index.weakly_defines) | files_by(lambda index: index.defines)
    definers = {symbol: files[0] for symbol, files in defined.items() if len(files) == 1}
    users = {
        symbol: files for symbol, files in files_by(lambda index: index.needs).items() if symbol in definers
    }
    changers = files_by(lambda index: index.changes)
    launchers, setters = files_by(lambda index: index.launchers), files_by(lambda index: index.setters)
    return SymbolTable(
        definers,
        users,
        changers,
        frozenset(launchers),
        frozenset(setters),
        frozenset(files_by(lambda index: index.binds)),
        {file: keys[file] for file in indexes},
        is_whole,
    )


class Consulted(Struct, frozen=True):
    """Everything that one file's analysis looked up in the others. Its result holds while these do."""

    is_whole: bool
    is_alone: bool
    definers: dict[str, str | None] = {}
    users: dict[str, list[str]] = {}
    changers: dict[str, list[str]] = {}
    launchers: dict[str, bool] = {}
    setters: dict[str, bool] = {}
    bound: dict[str, bool] = {}
    keys: dict[str, str] = {}

    def still_holds(self, table: SymbolTable) -> bool:
        return (
            (self.is_whole, self.is_alone) == (table.is_whole, table.is_alone)
            and all(table.definers.get(symbol) == file for symbol, file in self.definers.items())
            and all(table.users.get(symbol, []) == files for symbol, files in self.users.items())
            and all(table.changers.get(symbol, []) == files for symbol, files in self.changers.items())
            and all((symbol in table.launchers) == launches for symbol, launches in self.launchers.items())
            and all((symbol in table.setters) == sets for symbol, sets in self.setters.items())
            and all((symbol in table.bound) == is_bound for symbol, is_bound in self.bound.items())
            and all(table.keys.get(file) == key for file, key in self.keys.items())
        )

    def take_in(self, other: "Consulted") -> None:
        for name in ("definers", "users", "changers", "launchers", "setters", "bound", "keys"):
            getattr(self, name).update(getattr(other, name))


def module_reader(read: Callable[[str], bytes]) -> Callable[[str], IrModule]:
    """Returns a cached function from a key to its parsed module. `read` gives the IR under a key."""
    return cache(lambda key: IrModule(read(key).decode(errors="replace")))


class RecordingLinkage:
    """Answers the analysis of one file from a symbol table, and notes what it asked."""

    def __init__(self, file: str, key: str, table: SymbolTable, read: Callable[[str], IrModule]) -> None:
        self.table, self._read, self.is_whole = table, read, table.is_whole
        self.is_alone = table.is_alone
        self.home, self.home_key = read(key), key
        self._modules = {file: self.home}
        self._bytes_left = _MOST_LOADED_BYTES
        self.consulted = Consulted(table.is_whole, table.is_alone)

    def starting_at(self, module: IrModule) -> "RecordingLinkage":
        """Returns a new linkage whose home is another file that this one has loaded."""
        file = next(file for file, loaded in self._modules.items() if loaded is module)
        return RecordingLinkage(file, self.table.keys[file], self.table, self._read)

    def definer(self, symbol: str) -> str | None:
        return self.consulted.definers.setdefault(symbol, self.table.definers.get(symbol))

    def users(self, symbol: str) -> Sequence[str]:
        return self.consulted.users.setdefault(symbol, self.table.users.get(symbol, []))

    def changers(self, symbol: str) -> Sequence[str]:
        return self.consulted.changers.setdefault(symbol, self.table.changers.get(symbol, []))

    def is_launcher(self, symbol: str) -> bool:
        return self.consulted.launchers.setdefault(symbol, symbol in self.table.launchers)

    def is_loaded(self, file: str) -> bool:
        return file in self._modules

    def is_setter(self, symbol: str) -> bool:
        return self.consulted.setters.setdefault(symbol, symbol in self.table.setters)

    def is_bound(self, symbol: str) -> bool:
        return self.consulted.bound.setdefault(symbol, symbol in self.table.bound)

    def load(self, file: str) -> IrModule | None:
        if file not in self._modules and self._bytes_left > 0:
            key = self.consulted.keys[file] = self.table.keys[file]
            self._modules[file] = self._read(key)
            self._bytes_left -= self._modules[file].size
        return self._modules.get(file)
