"""Models of the runtime's queries about the device or a kernel. Each target answers them later."""

import re
from collections.abc import Callable
from functools import cache

from launchfit.analysis.ir.instructions import Instruction
from launchfit.analysis.ir.module import IrModule
from launchfit.analysis.ir.syntax import Aggregate, IrError
from launchfit.analysis.models.events import NOT_SET, UNCERTAIN
from launchfit.analysis.models.launches import LaunchCalls
from launchfit.analysis.models.prelude import LAYOUT, layout_rows
from launchfit.analysis.symbolic import cells, objects, terms
from launchfit.analysis.symbolic.frames import Call
from launchfit.analysis.symbolic.machine import Machine
from launchfit.analysis.symbolic.memory import INDEXED
from launchfit.analysis.symbolic.objects import MemoryObject
from launchfit.analysis.symbolic.terms import Integer, Origin, Symbol, Term, Value

BEST_BLOCK = re.compile(r"_ZL?\d+(?:cuda|hip)OccupancyMaxPotentialBlockSize(VariableSMem)?(?:WithFlags)?I")
_PROPERTIES = re.compile(r"%struct\.(cudaDeviceProp|hipDeviceProp_t\w*)$")
_PROPERTIES_IN_TEXT = re.compile(r"getelementptr [^%]*%struct\.(cuda|hip)DeviceProp")
_COUNTS = (1, 2**31 - 1)


class DeviceQueries:
    def __init__(self, machine: Machine, launches: LaunchCalls) -> None:
        self._machine, self._launches = machine, launches
        self._layout = _read_layout(machine.program.home)
        self._attributes: dict[Value, str] = {
            number: name for (group, name), number in self._layout.items() if group == "attribute"
        }
        self._properties = self._answers("device", None)
        self.properties_object = MemoryObject(initial=self._properties, is_constant=True)
        self._offsets: dict[Value, int] = {}
        """Maps each address that the code treats as part of the device properties to its offset in them."""
        self.handlers: dict[str, Callable[[Call], Value]] = {
            "GetDeviceProperties": self._get_properties,
            "GetDeviceCount": self._get_count,
            "DeviceGetAttribute": self._get_attribute,
            "FuncGetAttributes": self._get_kernel_attributes,
            "OccupancyMaxActiveBlocksPerMultiprocessor": self._get_blocks,
            "OccupancyMaxActiveBlocksPerMultiprocessorWithFlags": self._get_blocks,
        }

    def addressed(self, instruction: Instruction, base: Value) -> None:
        if not isinstance(base, Term):
            return
        if _is_properties(instruction):
            self._offsets[base] = 0
        if base in self._offsets and len(instruction.operands) == 1:
            field = objects.advance(base, instruction.numbers[0])
            self._offsets[field] = self._offsets[base] + instruction.numbers[0]

    def loaded(self, address: Value, value: Value, size: int) -> Value:
        """Returns the target's answer for a load of a device property that other code filled in."""
        offset, is_global = self._offsets.get(address), False
        if isinstance(address, Term) and address.op == "pointer" and address.args[0].is_global:
            target, at = address.args[:2]
            is_global = True
            if isinstance(at, int) and _PROPERTIES.match(self._machine.variables.types.get(target, "")):
                offset = at
        if offset is None or not 0 <= offset <= self._layout["struct", "device"] - size:
            return value
        modules = {self._machine.program.home, self._machine.frames[-1].function.module}
        if any(offset in _fields_set_in(module) for module in modules):
            return value

        def answer(arm: Value) -> Value:
            if not isinstance(arm, Symbol):
                return arm
            is_ours = arm.origin == Origin.OPAQUE and not is_global and arm.cause != INDEXED
            return arm if is_ours else cells.read(self._properties, offset, size)

        return terms.on_arms(value, answer)

    def _answers(self, group: str, kernel: str | None) -> cells.Cells:
        rest = Symbol(Origin.DEVICE, cause=f"it depends on a {group} property that is not known")
        content: cells.Cells = {0: (self._layout["struct", group], rest)}
        for (kind, field), offset in self._layout.items():
            if kind == f"{group} offset":
                answer = terms.ask(field) if group == "device" else terms.ask(field, kernel or "")
                content = cells.written(content, offset, self._layout[f"{group} size", field], answer)
        return content

    def _give(self, call: Call, at: int, size: int, value: Value) -> Value:
        self._machine.memory.store(call.state, call.arguments[at], size, value)
        return 0

    def _for_each_kernel(self, pointer: Value, answer: Callable[[str], Value]) -> Value:
        result: Value = None
        for condition, kernel in self._launches.kernels(pointer):
            result = terms.choose(condition, answer(kernel or ""), result)
        return result

    def _get_properties(self, call: Call) -> Value:
        size = self._layout["struct", "device"]
        return self._give(call, 0, size, cells.pack(self._properties, size))

    def _get_count(self, call: Call) -> Value:
        return self._give(
            call, 0, 4, Symbol(Origin.DEVICE, _COUNTS, cause="it depends on the number of GPUs")
        )

    def _get_attribute(self, call: Call) -> Value:
        def answer(number: Value) -> Value:
            if field := self._attributes.get(number):
                return terms.ask(field)
            return Symbol(
                Origin.DEVICE, (0, _COUNTS[1]), cause="it depends on a device attribute that is not known"
            )

        return self._give(call, 0, 4, terms.on_arms(call.arguments[1], answer))

    def _get_kernel_attributes(self, call: Call) -> Value:
        size = self._layout["struct", "kernel"]
        answers = self._for_each_kernel(
            call.arguments[1], lambda kernel: cells.pack(self._answers("kernel", kernel), size)
        )
        return self._give(call, 0, size, answers)

    def _get_blocks(self, call: Call) -> Value:
        threads, smem = map(terms.integer, call.arguments[2:4])

        def blocks(kernel: str) -> Value:
            carve_out = self._launches.settings.read(call, kernel, "carve-out")
            answer = terms.on_arms(
                carve_out, lambda arm: terms.ask("blocks", kernel, threads, smem, terms.integer(arm))
            )
            return self._if_opted_in(call, kernel, smem, answer)

        return self._give(call, 0, 4, self._for_each_kernel(call.arguments[1], blocks))

    def _if_opted_in(self, call: Call, kernel: str, smem: Integer, blocks: Value) -> Value:
        """Returns `blocks`, or 0 where a block needs more shared memory than the kernel may have."""
        if smem == 0:
            return blocks
        opt_in, program = self._launches.settings.read(call, kernel, "smem"), self._machine.program
        default = terms.arithmetic(
            "sub", terms.ask("sharedMemPerBlock"), terms.ask("sharedSizeBytes", kernel)
        )
        # If the opt-in is made only on a first call, it is checked at the launch instead.
        is_once = isinstance(opt_in, Term) and opt_in.origin >= Origin.HISTORY
        sets_any = bool(program.graph(program.home).setting)

        def allows(arm: Value) -> Value:
            if arm not in (NOT_SET, UNCERTAIN):
                return terms.any_of((terms.compare("le", smem, arm), terms.compare("le", smem, default)))
            unseen = (
                terms.either(Origin.OPAQUE, "an earlier call may have opted in")
                if sets_any or arm == UNCERTAIN
                else 0
            )
            return 1 if is_once else terms.any_of((terms.compare("le", smem, default), unseen))

        return terms.choose(terms.truth(terms.on_arms(opt_in, allows)), blocks, 0)

    def get_best_block(self, call: Call) -> Value:
        smem, limit = map(terms.integer, call.arguments[3:5])
        if "VariableSMem" in call.name:
            # A functor may take any number of registers, so the arguments after it are not found.
            smem, limit = (terms.opaque("a function gives the shared memory") for _ in range(2))
        best = self._for_each_kernel(
            call.arguments[2], lambda kernel: terms.ask("best block", kernel, smem, limit)
        )
        blocks = self._for_each_kernel(
            call.arguments[2], lambda kernel: terms.ask("best blocks", kernel, smem, limit)
        )
        self._give(
            call, 0, 4, terms.arithmetic("mul", terms.ask("multiProcessorCount"), terms.integer(blocks))
        )
        return self._give(call, 1, 4, best)


def _is_properties(address: Instruction) -> bool:
    name = address.source_type.name
    return name.endswith(("Prop", "_t", "R0600")) and bool(_PROPERTIES.match(name))


@cache
def _fields_set_in(module: IrModule) -> set[int]:
    """Returns the offsets of the device properties to which the code gives values of its own."""
    found = set()
    for function in module.functions.values():
        if "DeviceProp" in function.text and _PROPERTIES_IN_TEXT.search(function.text):
            offsets: dict[object, int] = {}
            for step, _ in (located for block in module.blocks(function).values() for located in block):
                if step.op == "getelementptr" and (_is_properties(step) or step.operands[0] in offsets):
                    offsets[step.result] = offsets.get(step.operands[0], 0) + step.numbers[0]
                elif step.op == "store" and step.operands[1] in offsets:
                    found.add(offsets[step.operands[1]])
    return found


def _read_layout(module: IrModule) -> dict[tuple[str, str], int]:
    for runtime in ("cuda", "hip"):
        if (name := f"{LAYOUT}_{runtime}") in module.variables:
            table = module.variable(name).value
            numbers = [number for *_, number in table.cells] if isinstance(table, Aggregate) else []
            rows = zip(layout_rows(runtime), numbers, strict=True)
            return {(group, field): number for (group, field, _), number in rows if isinstance(number, int)}
    raise IrError("the prelude is missing")
