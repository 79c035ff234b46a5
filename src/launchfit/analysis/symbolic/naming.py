"""Spells the caller's data as the source does, from the names that clang gives to addresses."""

import re
from functools import cache

from launchfit.analysis.ir.instructions import Instruction
from launchfit.analysis.ir.module import IrFunction
from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.frames import Frame
from launchfit.analysis.symbolic.memory import pointees
from launchfit.analysis.symbolic.objects import MemoryObject
from launchfit.analysis.symbolic.spelling import spelt
from launchfit.analysis.symbolic.terms import Origin, Symbol, Term, Value

_MADE_UP = re.compile(r"%(\d+|(coerce|add\.ptr|incdec\.ptr|vfn|vbase|arrayinit|arraydecay|_M_|__).*)$")
_TEMPORARIES = ("%agg.", "%ref.", "%coerce", "%retval", "%tmp", "%__")
_LONGEST_NAME = 80


@cache
def source_name(local: str) -> str:
    """Returns the identifier behind a parameter's name."""
    return re.sub(r"\.(addr|coerce\d*)$", "", local[1:])


def member(whole: str, field: str) -> str:
    if whole.startswith("(*") and whole.endswith(")"):
        return field if whole == "(*this)" else f"{whole[2:-1]}->{field}"
    return f"{whole}.{field}"


class Namer:
    """Follows addresses and loads, to give each unknown the name that it has in the source."""

    def __init__(self) -> None:
        self._innermost: dict[Term, str] = {}
        self._outermost: dict[Term, str] = {}
        self._plain_fields: dict[tuple[str, int], str] = {}
        self._fields: dict[tuple[IrFunction, str], str] = {}

    def name_at(self, address: Value) -> str:
        """Returns the source's name for the object that a pointer or a reference leads to."""
        if isinstance(address, Symbol):
            return address.pointee.name if address.pointee else address.name and f"(*{address.name})"
        if not isinstance(address, Term) or address.op != "pointer":
            return ""
        target: MemoryObject = address.args[0]
        return target.name if address.args[1] == 0 else self._outermost.get(address, "")

    def member_name_at(self, address: Value) -> str:
        """Returns the same as `name_at`, except that a struct's first member goes by its own name."""
        name = self._innermost.get(address) if isinstance(address, Term) else None
        return self.name_at(address) if name is None else name

    def note_address(self, frame: Frame, step: Instruction, operands: list[Value], address: Value) -> None:
        """Records the name of what a getelementptr's result points to."""
        if not (isinstance(address, Term) and step.result and _has_name(address)):
            return
        whole = frame.spellings.get(str(step.operands[0])) or self.name_at(operands[0])
        if not whole or len(whole) > _LONGEST_NAME:
            name = ""
        elif step.result.startswith("%arrayidx"):
            name = _element(whole, step, operands)
        elif _MADE_UP.match(step.result):
            name = whole if step.numbers == (0,) else ""
        else:
            name = member(whole, self._field(frame, step))
        frame.spellings[step.result] = self._innermost[address] = name
        self._outermost.setdefault(address, name)

    def _field(self, frame: Frame, step: Instruction) -> str:
        """Returns a field's name without the number that clang appends to a repeated name.

        The field's own name may end in digits too.
        """
        name = (step.result or "")[1:]
        field = step.source_type.name, step.numbers[0]
        if not name[-1].isdecimal():
            self._plain_fields[field] = name
            return name
        if (plain := self._plain_fields.get(field)) and name.rstrip("0123456789") == plain:
            return plain
        if (key := (frame.function, name)) not in self._fields:
            stems = (name[:end] for end in range(len(name) - 1, len(name.rstrip("0123456789")) - 1, -1))
            # A number is added only where the function has the plain name already.
            text = frame.function.signature + frame.function.text
            taken = (stem for stem in stems if any(f"%{stem}{end}" in text for end in " ,)"))
            self._fields[key] = next(taken, name)
        return self._fields[key]

    def note_local(self, local: MemoryObject, alloca: Instruction) -> None:
        if alloca.result and not alloca.result.startswith(_TEMPORARIES):
            local.name = source_name(alloca.result)

    def note_register(self, local: str, value: Symbol) -> None:
        """Names an unnamed input after the local that it is stored in."""
        if not (value.name or local.startswith(_TEMPORARIES)) and (
            value.origin <= Origin.INPUT or value.role
        ):
            value.name = source_name(local)

    def note_transfer(self, destination: Value, source: Value) -> None:
        """Names a temporary copy of a struct after the original."""
        for target in pointees(destination):
            if not (target.name or target.is_exposed) and destination is target.at():
                target.name = self.name_at(source)

    def note_copy(self, original: Value, copy: MemoryObject) -> None:
        copy.name = self.name_at(original).removeprefix("(*").removesuffix(")")

    def note_load(self, address: Value, value: Symbol) -> None:
        # A local number that unread code has set is no input: a limit on it would only repeat the GPU's.
        is_local = any(not target.is_global and target.size <= 8 for target in pointees(address))
        is_input = value.role or value.origin <= (Origin.INPUT if is_local else Origin.HISTORY)
        if is_input and not value.name:
            name = self.member_name_at(address)
            value.name = name[1:-1] if name.startswith("(*") and name.endswith(")") else name


def _has_name(address: Term) -> bool:
    return isinstance(address, Symbol) or (address.op == "pointer" and bool(address.args[0].name))


def _element(whole: str, step: Instruction, operands: list[Value]) -> str:
    is_array = step.source_type.element is not None
    element = step.source_type.element or step.source_type
    position = operands[1] if len(operands) > 1 else step.numbers[0] // max(element.size, 1)
    base = whole[2:-1] if whole.startswith("(*") and whole.endswith(")") and not is_array else whole
    return f"{base}[{spelt(terms.integer(position), most=8) or 'i'}]"
