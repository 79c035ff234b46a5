"""Models the runtime's state between launches: each kernel's attributes, and the current device."""

import re
from collections.abc import Callable

from launchfit.analysis.ir.module import Location
from launchfit.analysis.models.effects import status_code
from launchfit.analysis.models.events import NOT_SET, UNCERTAIN, Attribute, SettingEvent, Stack, StackEntry
from launchfit.analysis.symbolic import objects, terms
from launchfit.analysis.symbolic.frames import Call
from launchfit.analysis.symbolic.machine import Machine
from launchfit.analysis.symbolic.objects import MemoryObject
from launchfit.analysis.symbolic.terms import Integer, Origin, Symbol, Term, Value

Kernels = list[tuple[Integer, str | None]]

OPT_IN_LIMIT = terms.ask("sharedMemPerBlockOptin", None, 0)
"""The opt-in limit as the runtime applies it. The extra argument tells it from the code's own query."""
# The keys are values of cudaFuncAttribute and of the driver's CUfunction_attribute. None marks an attribute
# that changes no limit.
_OF_BOTH: dict[Value, Attribute | None] = {
    8: "smem",
    9: "carve-out",
    11: "cluster-x",
    12: "cluster-y",
    13: "cluster-z",
    14: "large-clusters",
    15: None,
}
_RUNTIME_SETTINGS: dict[Value, Attribute | None] = {**_OF_BOTH, 16: "smem-mode"}
_DRIVER_SETTINGS: dict[Value, Attribute | None] = {**_OF_BOTH, 17: "smem-mode"}
_MOST_DEVICES = 1 << 15
_PASSED_OVER, _CALLED_UNREAD = "a setting that was passed over", "a call of the program's unread code"
_OF_A_LIBRARY = re.compile(
    r"_Z(N?K?(S[tiosad]|9__gnu|2at|3c10|5torch|6caffe2|8pybind11|3cub|6thrust)|n[wa]|d[la])"
    r"|(cu|hip|roc|nv|nccl|aoti_|torch_|Py|MPI_|omp_|pthread_)[A-Za-z]|_[^Z]"
)


def kernels_at(machine: Machine, pointer: Value) -> Kernels:
    """Returns each kernel that a pointer may be, with its condition. None stands for an unknown kernel."""
    found = []
    for condition, arm in terms.arms(pointer) or [terms.Arm(1, None)]:
        function = objects.function_at(arm)
        known = machine.program.graph(function.module).kernels if function else {}
        if arm != 0:
            found.append((condition, known.get(function.name) if function else None))
    return found or [(1, None)]


def stack_of(machine: Machine) -> Stack:
    frames = reversed(machine.frames)
    return tuple(StackEntry(frame, Location(frame.function.module, frame.calling_at)) for frame in frames)


class KernelSettings:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._slots: dict[tuple[str, str | None], Term] = {}
        first_device = Symbol(Origin.STATUS, (0, _MOST_DEVICES), name="device")
        self._device = MemoryObject(size=4, initial={0: (4, first_device)}, serial=-1).at()
        self.handlers: dict[str, Callable[[Call], Value]] = {
            **dict.fromkeys(
                ("FuncSetAttribute", "KernelSetAttributeForDevice", "KernelSetAttribute"), self._set_attribute
            ),
            "GetDevice": self._get_device,
            "SetDevice": self._set_device,
            "DeviceReset": self._reset,
        }

    def set_at_start(self, setting: SettingEvent) -> None:
        """Records a constant that a static constructor sets, before any entry point runs."""
        self._slot(setting.attribute, setting.kernel).args[0].initial = {0: (4, setting.value)}

    def note_skipped_call(self, call: Call) -> None:
        """Records that a call which is not followed may have made a setting."""
        program, callee = self._machine.program, call.callee
        if callee and program.makes_setting(callee):
            self._machine.memory.store(call.state, self._slot(_PASSED_OVER, None), 4, 1)
        elif callee and not (callee.text or program.has_main or program.is_defined(callee.name)):
            is_the_programs = not _OF_A_LIBRARY.match(callee.name)
            if is_the_programs and not call.instruction.type.size:
                self._machine.memory.store(call.state, self._slot(_CALLED_UNREAD, None), 4, 1)

    def read(self, call: Call, kernel: str | None, attribute: Attribute) -> Integer:
        """Returns a kernel's attribute on the current device."""
        value: Integer = NOT_SET
        if (attribute, kernel) in self._slots:
            value = terms.integer(self._load(call, attribute, kernel))
        if attribute in ("smem", "large-clusters") and (doubt := self._may_be_set_unseen(call, kernel)) != 0:
            unset = terms.choose(doubt, UNCERTAIN, NOT_SET)
            value = terms.integer(terms.on_arms(value, lambda arm: unset if arm == NOT_SET else arm))
        if (f"device of {attribute}", kernel) not in self._slots:
            return value
        made_for = self._load(call, f"device of {attribute}", kernel)
        return terms.choose_integer(_is_for(made_for, self.current_device(call)), value, UNCERTAIN)

    def is_inherited(self, call: Call, kernel: str | None) -> bool:
        """Says whether code that this run did not see can have come after the kernel's opt-in."""
        if (slot := self._slots.get(("smem", kernel))) is None:
            return False
        was_set_at_start = slot.args[0].initial[0][1] != NOT_SET
        may_be_unchanged = NOT_SET in terms.leaves(self._load(call, "device of smem", kernel))
        return (was_set_at_start and may_be_unchanged) or self._load(call, _PASSED_OVER, None) != NOT_SET

    def _may_be_set_unseen(self, call: Call, kernel: str | None) -> Integer:
        """Returns the condition that code which was not run has set up the kernel.

        Unread code can do so for a kernel that it was passed, or that it can name.
        """
        machine = self._machine
        kernels = machine.program.graph(machine.program.home).kernels
        if any(kernels.get(function.name) == kernel for function in machine.memory.escaped):
            return 1
        doubt = terms.compare("eq", self._load(call, _PASSED_OVER, None), 1)
        if (called := terms.compare("eq", self._load(call, _CALLED_UNREAD, None), 1)) != 0:
            stubs = (
                machine.program.home.functions.get(name) for name, own in kernels.items() if own == kernel
            )
            if any(stub and not stub.is_private for stub in stubs):
                return terms.any_of((doubt, called))
        return doubt

    def _slot(self, subject: str, kernel: str | None) -> Term:
        """Returns the address of something that the runtime remembers about a kernel."""
        if (subject, kernel) not in self._slots:
            self._slots[subject, kernel] = MemoryObject(size=4, initial={0: (4, NOT_SET)}, serial=-1).at()
        return self._slots[subject, kernel]

    def _load(self, call: Call, subject: str, kernel: str | None) -> Value:
        return self._machine.memory.load(call.state, self._slot(subject, kernel), 4)

    def _set_attribute(self, call: Call) -> Value:
        pointer, number, given = call.arguments[:3]
        if call.name.startswith("cuKernel"):
            number, given, pointer = call.arguments[:3]
        is_driver = not call.name.startswith(("cuda", "hip"))
        attribute = (_DRIVER_SETTINGS if is_driver else _RUNTIME_SETTINGS).get(number, "not-modelled")
        value = 1 if attribute == "not-modelled" else terms.signed(terms.integer(given), 32)
        status: Value = None
        for condition, kernel in kernels_at(self._machine, pointer) if attribute else ():
            assert attribute
            path = call.state.path.guarded(condition, call.location, 1)
            self._machine.events.append(SettingEvent(kernel, stack_of(self._machine), path, attribute, value))
            if kernel:
                status = terms.choose(condition, self._set(call, condition, kernel, attribute, value), status)
        return status_code() if status is None else status

    def _set(
        self, call: Call, condition: Integer, kernel: str, attribute: Attribute, value: Integer
    ) -> Value:
        """Returns the call's status."""
        memory, status, old = self._machine.memory, None, self._load(call, attribute, kernel)
        if attribute == "smem":
            total = terms.arithmetic("add", value, terms.ask("sharedSizeBytes", kernel))
            status = terms.less(OPT_IN_LIMIT, total)
            # A refused opt-in leaves the one before it. With none before, it is kept for the rules to report.
            keeps = terms.less(terms.ask("sharedMemPerBlockOptin"), total)
            value = terms.integer(
                terms.on_arms(old, lambda arm: value if arm == NOT_SET else terms.choose(keeps, arm, value))
            )
        memory.store(call.state, self._slot(attribute, kernel), 4, terms.choose(condition, value, old))
        subject = f"device of {attribute}"
        device = terms.choose(condition, self.current_device(call), self._load(call, subject, kernel))
        memory.store(call.state, self._slot(subject, kernel), 4, device)
        return status

    def _get_device(self, call: Call) -> Value:
        self._machine.memory.store(call.state, call.arguments[0], 4, self.current_device(call))
        return 0

    def current_device(self, call: Call) -> Value:
        return self._machine.memory.load(call.state, self._device, 4)

    def set_device(self, call: Call, device: Value) -> None:
        self._machine.memory.store(call.state, self._device, 4, device)

    def _set_device(self, call: Call) -> Value:
        self.set_device(call, call.arguments[0])
        return status_code()

    def _reset(self, call: Call) -> Value:
        for slot in self._slots.values():
            self._machine.memory.store(call.state, slot, 4, NOT_SET)
        return status_code()


def _is_for(made_for: Value, device: Value) -> Integer:
    """Returns the condition that a setting was made for this device, or was not made at all.

    The device may itself be a choice, so it is looked for before a choice is taken apart.
    """
    done: dict[Value, Integer] = {device: 1, NOT_SET: 1}

    def visit(node: Value) -> Integer:
        if node not in done:
            if isinstance(node, Term) and node.op == "if":
                done[node] = terms.choose_integer(node.args[0], visit(node.args[1]), visit(node.args[2]))
            else:
                done[node] = terms.compare("eq", node, device)
        return done[node]

    return visit(made_for)
