"""Runs the device linker, which under `-rdc` assigns the registers of a kernel that calls a function."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from launchfit.evidence.source.compile import diagnostics
from launchfit.evidence.source.compile.unit import Emitted, Failure, Unit, usage_in
from launchfit.facts.build import Usage
from launchfit.jobs.cache import key_of, own_code
from launchfit.jobs.process import run, scratch_folder
from launchfit.jobs.runner import StepResult
from launchfit.targets import Target

_SYMBOL = re.compile(
    rb"^\.(extern|visible|weak|common) +(?:\.(?:func|entry)\s+(?:\.attribute\(.*?\)\) *)?(?:\([^)]*\)\s*)?"
    rb"|\.(?:global|const) +(?:\.\S+ +|\d+ +)*)([\w$]+)",
    re.MULTILINE,
)


class _Linkage(Struct, frozen=True):
    needed: frozenset[str]
    strong: frozenset[str]
    weak: frozenset[str]


class Linker:
    """Links a file with only the other files that it needs, since a build may hold several programs."""

    def __init__(self, units: Sequence[Unit]) -> None:
        self._units = units

    def usage(self, unit: Unit, target: Target) -> dict[str, Usage] | Failure:
        """Returns each kernel's figures after linking, or the failure if one exceeds a limit.

        The result is empty if a needed function is defined in no file, or in several.
        """
        runner = unit.runner
        members = self._members(unit, target)
        objects = runner.map_jobs(lambda member: member[0].relocatable_object(member[1], target), members)
        step = unit.recipe(target).assemble
        if not (members and all(objects) and (ptxas := step.program())):
            return {}

        machine = loaded.machine if (loaded := unit.variant.loaded.get(target)) else target

        def link(_: object) -> StepResult:
            with scratch_folder() as scratch:
                for at, key in enumerate(objects):
                    (scratch / f"{at}.cubin").write_bytes(runner.store.load(key or ""))
                inputs = [f"{at}.cubin" for at in range(len(objects))]
                done = run([*_command(ptxas, machine), *inputs, "-o", "linked"], scratch, step.env)
                linked = None if done.status else runner.store.store((scratch / "linked").read_bytes())
                return StepResult(linked, done.errors)

        key = key_of(own_code(), "link", step.version, machine.name, objects)
        made = runner.once(key, lambda: runner.map_jobs(link, [None])[0])
        if made.output:
            return runner.derive(dict[str, Usage], usage_in, made.output, "", False)
        own = members[0][1].kernels
        errors = tuple(error for error in diagnostics.link_errors(made.messages) if error.symbols[0] in own)
        return Failure(made.messages, errors) if errors else {}

    def _members(self, unit: Unit, target: Target) -> list[tuple[Unit, Emitted]]:
        def read(peer: Unit) -> tuple[Emitted, _Linkage] | None:
            text = peer.text(target)
            emitted = text if isinstance(text, Failure) else peer.emit(target, text)
            if isinstance(emitted, Failure):
                return None
            return emitted, peer.runner.derive(_Linkage, _symbols, emitted.key)

        alike = (other for other in self._units if other.variant.is_rebuild == unit.variant.is_rebuild)
        peers = [
            other
            for other in alike
            if other.module == unit.module and target in other.targets and other.is_relocatable
        ]
        code = {
            peer: found for peer, found in zip(peers, unit.runner.map_jobs(read, peers), strict=True) if found
        }
        strong: dict[str, list[Unit]] = defaultdict(list)
        weak: dict[str, list[Unit]] = {}
        for peer, (_, symbols) in code.items():
            weak |= {name: [peer] for name in symbols.weak}
            for name in symbols.strong:
                strong[name].append(peer)
        members = [unit] if unit in code else []
        for member in members:
            for name in sorted(code[member][1].needed):
                providers = strong[name] or weak.get(name, [])
                if set(providers).isdisjoint(members):
                    if len(providers) > 1:
                        return []
                    members += providers
        return [(member, code[member][0]) for member in members]


def _command(ptxas: Path, target: Target) -> list[str]:
    folders = [ptxas.parent.parent / name for name in ("lib", "lib64")]
    runtime = [str(path) for folder in folders if (path := folder / "libcudadevrt.a").is_file()][:1]
    return [str(ptxas.with_name("nvlink")), "-m64", f"--arch={target.name}", *runtime]


def _symbols(ptx: bytes) -> _Linkage:
    found: dict[bytes, set[str]] = defaultdict(set)
    for linkage, name in _SYMBOL.findall(ptx):
        found[linkage].add(name.decode())
    weak = found[b"weak"] | found[b"common"]
    return _Linkage(frozenset(found[b"extern"]), frozenset(found[b"visible"]), frozenset(weak))
