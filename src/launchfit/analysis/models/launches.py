"""The runtime's calls that launch a kernel, or set one up for later launches."""

import re
from collections.abc import Callable

from launchfit.analysis.ir.module import IrFunction, Location
from launchfit.analysis.models.effects import status_code
from launchfit.analysis.models.events import (
    ALL_THERE_IS,
    NOT_SET,
    UNCERTAIN,
    Attribute,
    Dims,
    LaunchEvent,
    LaunchShape,
    SettingEvent,
    Stack,
    StackEntry,
)
from launchfit.analysis.symbolic import cells, objects, terms
from launchfit.analysis.symbolic.frames import Call
from launchfit.analysis.symbolic.machine import Machine
from launchfit.analysis.symbolic.objects import MemoryObject
from launchfit.analysis.symbolic.terms import Integer, Origin, Symbol, Term, Value

OPT_IN_LIMIT = terms.ask("sharedMemPerBlockOptin", None, 0)
"""As the runtime itself applies it: the extra argument tells it from the code's own query."""
# Values of cudaFuncAttribute, and of the driver's CUfunction_attribute.
_RUNTIME_SETTINGS: dict[Value, Attribute] = {8: "smem", 14: "large-clusters", 16: "smem-mode"}
_DRIVER_SETTINGS: dict[Value, Attribute] = {8: "smem", 14: "large-clusters", 17: "smem-mode"}
# Values of cudaLaunchAttributeID. A mode is 0 by default, 1 for portable sizes only, and more for larger.
_COOPERATIVE, _CLUSTER, _CLUSTER_MODE, _SMEM_MODE = 2, 4, 17, 18
_LAUNCH_ATTRIBUTE_SIZE = 72
_MOST_LAUNCH_ATTRIBUTES = 16
_KERNEL_NODE, _KERNEL_NODE_OFFSET = 0, 16
_MOST_DEVICES = 1 << 15
_LAUNCH_TEMPLATE = re.compile("_ZL?18cudaLaunchKernelExI")
_ARRAY_REFERENCE = re.compile(r"[RO]K?A\d*_")
_PASSED_OVER = "a setting that was passed over"


def only_packs_arguments(function: IrFunction) -> bool:
    """Whether it is the template `cudaLaunchKernelEx`, with no argument to convert by a call or to decay.

    Running it would be a quarter of the work on a file with many launches.
    """
    if not _LAUNCH_TEMPLATE.match(function.name) or _ARRAY_REFERENCE.search(function.name):
        return False
    module = function.module
    lambdas = {name for name in function.mentions if _LAUNCH_TEMPLATE.match(name.replace("_ZZ", "_Z", 1))}
    others = function.mentions.union(*map(module.mentions, lambdas)) - lambdas
    is_plain = all(name.startswith(("cudaLaunchKernelExC", "llvm.")) for name in others)
    return is_plain and bool(others) and len(function.dereferenceable) == len(function.parameters) - 2


class LaunchCalls:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._notes: dict[tuple[str, str | None], Term] = {}
        first_device = Symbol(Origin.STATUS, (0, _MOST_DEVICES), name="device")
        self._device = MemoryObject(size=4, initial={0: (4, first_device)}, serial=-1).at()
        self.handlers: dict[str, Callable[[Call], Value]] = {
            "PushCallConfiguration": self._configure,
            **dict.fromkeys(("LaunchKernel", "ModuleLaunchKernel", "ExtLaunchKernel"), self._launch_kernel),
            **dict.fromkeys(
                ("LaunchCooperativeKernel", "ModuleLaunchCooperativeKernel"), self._launch_kernel
            ),
            **dict.fromkeys(("LaunchKernelExC", "LaunchKernelEx"), self._launch_configured),
            **dict.fromkeys(("GraphAddKernelNode", "GraphKernelNodeSetParams"), self._launch_kernel_node),
            "GraphExecKernelNodeSetParams": self._launch_kernel_node,
            **dict.fromkeys(
                ("GraphAddNode", "GraphNodeSetParams", "GraphExecNodeSetParams"), self._launch_node
            ),
            **dict.fromkeys(("FuncSetAttribute", "KernelSetAttributeForDevice"), self._set_attribute),
            "KernelSetAttribute": self._set_attribute,
            **dict.fromkeys(("GetFuncBySymbol", "GetKernel", "KernelGetFunction"), self._get_handle),
            "GetDevice": self._get_device,
            "SetDevice": self._set_device,
            "DeviceReset": self._reset,
        }

    def kernels(self, pointer: Value) -> list[tuple[Integer, str | None]]:
        """Each kernel that a pointer may be, and when. None is one that is not known."""
        found = []
        for condition, arm in terms.arms(pointer) or [terms.Arm(1, None)]:
            function = objects.function_at(arm)
            known = self._machine.program.graph(function.module).kernels if function else {}
            if arm != 0:
                found.append((condition, known.get(function.name) if function else None))
        return found or [(1, None)]

    def stack(self) -> Stack:
        frames = reversed(self._machine.frames)
        return tuple(StackEntry(each, Location(each.function.module, each.calling_at)) for each in frames)

    def finish_configured(self, call: Call, kernel: str | None) -> None:
        """The call that follows a `<<<...>>>`."""
        frame = self._machine.frames[-1]
        assert frame.configuration
        frame.calling_at, arguments = frame.configuration
        frame.configuration = None
        shape = LaunchShape(*_dim3_pair(arguments[:-2]), terms.integer(arguments[-2]))
        self._launch(call, [(1, kernel)], shape)

    def _configure(self, call: Call) -> Value:
        self._machine.frames[-1].configuration = call.location.node, call.arguments
        return 0

    def set_at_start(self, setting: SettingEvent) -> None:
        """For a constant that a static constructor sets, before any entry point runs."""
        self._note(setting.attribute, setting.kernel).args[0].initial = {0: (4, setting.value)}

    def pass_over(self, call: Call) -> None:
        """For a call that is not followed. If it leads to a setting, none is known to be missing any more."""
        if call.callee and self._machine.program.makes_setting(call.callee):
            self._machine.memory.store(call.state, self._note(_PASSED_OVER, None), 4, 1)

    def _note(self, subject: str, kernel: str | None) -> Term:
        """The address of something that the runtime remembers about a kernel."""
        if (subject, kernel) not in self._notes:
            self._notes[subject, kernel] = MemoryObject(size=4, initial={0: (4, NOT_SET)}, serial=-1).at()
        return self._notes[subject, kernel]

    def _read(self, call: Call, address: Value, offset: int = 0, size: int = 4) -> Value:
        return self._machine.memory.load(call.state, objects.advance(address, offset), size)

    def _setting(self, call: Call, attribute: Attribute, kernel: str | None) -> Integer:
        value = terms.integer(self._read(call, self._note(attribute, kernel)))
        if (doubt := terms.compare("eq", self._read(call, self._note(_PASSED_OVER, None)), 1)) != 0:
            unset = terms.choose(doubt, UNCERTAIN, NOT_SET)
            value = terms.integer(terms.on_arms(value, lambda arm: unset if arm == NOT_SET else arm))
        made_for = self._read(call, self._note(f"device of {attribute}", kernel))
        device = self._read(call, self._device)
        return terms.choose_integer(_is_for(made_for, device), value, UNCERTAIN)

    def _launch(
        self,
        call: Call,
        kernels: list[tuple[Integer, str | None]],
        shape: LaunchShape,
        smem_mode: Integer = 0,
    ) -> Value:
        machine = self._machine
        for condition, kernel in kernels:
            mode = terms.choose(terms.truth(smem_mode), smem_mode, self._setting(call, "smem-mode", kernel))
            by_mode = terms.choose(terms.compare("le", 1, mode), NOT_SET, self._setting(call, "smem", kernel))
            is_default = terms.compare("eq", shape.large_clusters, NOT_SET)
            settled = shape._replace(
                opt_in=terms.integer(terms.choose(terms.compare("le", 2, mode), ALL_THERE_IS, by_mode)),
                large_clusters=terms.choose_integer(
                    is_default, self._setting(call, "large-clusters", kernel), shape.large_clusters
                ),
            )
            path = call.state.path.guarded(condition, call.location, len(kernels))
            no_alias = machine.aliasing.relied_on and machine.memory.no_alias
            machine.events.append(
                LaunchEvent(kernel, self.stack(), path, settled, no_alias, machine.minds_gpu)
            )
        # A kernel may write the caller's memory that it is given, if that is managed or pinned.
        for target in machine.memory.reachable(call.state, call.arguments):
            target.is_wild |= not target.is_distinct
        machine.memory.havoc_wild(call.state, "a kernel may write it")
        return status_code()

    def _launch_kernel(self, call: Call) -> Value:
        kernel, *rest = call.arguments
        if call.name.startswith(("cuda", "hipLaunch", "hipExt")):
            rest = rest[:-3] if "Ext" in call.name else rest
            shape = LaunchShape(*_dim3_pair(rest[:-3]), terms.integer(rest[-2]))
        else:
            x, y, z, across, down, deep, smem = map(terms.integer, rest[:7])
            shape = LaunchShape((x, y, z), (across, down, deep), terms.unsigned(smem, 32))
        return self._launch(call, self.kernels(kernel), shape._replace(cooperative=int("Coop" in call.name)))

    def _launch_configured(self, call: Call) -> Value:
        config, kernel = call.arguments[:2]
        smem = terms.integer(self._read(call, config, 24, 4 if call.name.startswith("cuL") else 8))
        entries, count = self._read(call, config, 40, 8), self._read(call, config, 48)
        given: dict[int, list[Integer]] = {
            _CLUSTER: [0, 0, 0],
            _COOPERATIVE: [0],
            _CLUSTER_MODE: [0],
            _SMEM_MODE: [0],
        }
        for at in range(_MOST_LAUNCH_ATTRIBUTES):
            if (present := terms.less(at, terms.unsigned(terms.integer(count), 32))) == 0:
                break
            entry = objects.advance(entries, at * _LAUNCH_ATTRIBUTE_SIZE)
            if (kind := self._read(call, entry)) is None:
                break
            for number, words in given.items():
                if (applies := terms.all_of((present, terms.compare("eq", kind, number)))) != 0:
                    words[:] = (
                        terms.integer(terms.choose(applies, self._read(call, entry, 8 + 4 * word), old))
                        for word, old in enumerate(words)
                    )
        (x, y, z), [cluster_mode] = given[_CLUSTER], given[_CLUSTER_MODE]
        shape = LaunchShape(
            self._dim3(call, config, 0),
            self._dim3(call, config, 12),
            smem,
            cluster=None if x == 0 else (x, y, z),
            cooperative=terms.truth(given[_COOPERATIVE][0]),
            large_clusters=terms.arithmetic("sub", cluster_mode, 1),
        )
        return self._launch(call, self.kernels(kernel), shape, given[_SMEM_MODE][0])

    def launch_packed(self, call: Call) -> Value:
        """The kernel gets copies of what the references after its name refer to."""
        assert call.callee
        sizes = call.callee.dereferenceable
        copies = [self._read(call, call.arguments[at], 0, size) for at, size in sizes.items()]
        return self._launch_configured(call._replace(arguments=[*call.arguments[:2], *copies]))

    def _launch_node(self, call: Call) -> Value:
        node = call.arguments[-1]
        is_kernel = terms.compare("eq", self._read(call, node), _KERNEL_NODE)
        arguments = [*call.arguments[:-1], objects.advance(node, _KERNEL_NODE_OFFSET)]
        self._machine.call_if(call._replace(arguments=arguments), is_kernel, self._launch_kernel_node)
        return status_code()

    def _launch_kernel_node(self, call: Call) -> Value:
        node = call.arguments[-1]
        kernel, grid, block, smem = (24, 32, 0, 56) if call.name.startswith("hip") else (0, 8, 20, 32)
        dynamic = terms.unsigned(terms.integer(self._read(call, node, smem)), 32)
        shape = LaunchShape(self._dim3(call, node, grid), self._dim3(call, node, block), dynamic)
        return self._launch(call, self.kernels(self._read(call, node, kernel, 8)), shape)

    def _dim3(self, call: Call, address: Value, offset: int) -> Dims:
        x, y, z = (terms.integer(self._read(call, address, offset + at)) for at in (0, 4, 8))
        return x, y, z

    def _set_attribute(self, call: Call) -> Value:
        pointer, number, given = call.arguments[:3]
        if call.name.startswith("cuKernel"):
            number, given, pointer = call.arguments[:3]
        is_driver = not call.name.startswith(("cuda", "hip"))
        attribute = (_DRIVER_SETTINGS if is_driver else _RUNTIME_SETTINGS).get(number)
        value = terms.signed(terms.integer(given), 32)
        if not isinstance(number, int):
            attribute, value = "smem", terms.opaque("the attribute that is set is not known", 32)
        status: Value = None
        for condition, kernel in self.kernels(pointer) if attribute else ():
            assert attribute
            path = call.state.path.guarded(condition, call.location, 1)
            self._machine.events.append(SettingEvent(kernel, self.stack(), path, attribute, value))
            if kernel:
                status = terms.choose(condition, self._set(call, condition, kernel, attribute, value), status)
        return status_code() if status is None else status

    def _set(
        self, call: Call, condition: Integer, kernel: str, attribute: Attribute, value: Integer
    ) -> Value:
        """Returns the call's status."""
        memory, status = self._machine.memory, None
        note, device = self._note(attribute, kernel), self._note(f"device of {attribute}", kernel)
        old = self._read(call, note)
        if attribute == "smem":
            total = terms.arithmetic("add", value, terms.ask("sharedSizeBytes", kernel))
            status = terms.less(OPT_IN_LIMIT, total)
            # A refused opt-in leaves the one before it. With none before, it is kept for the rules to blame.
            keeps = terms.less(terms.ask("sharedMemPerBlockOptin"), value)
            value = terms.integer(
                terms.on_arms(old, lambda arm: value if arm == NOT_SET else terms.choose(keeps, arm, value))
            )
        memory.store(call.state, note, 4, terms.choose(condition, value, old))
        current = self._read(call, self._device)
        memory.store(call.state, device, 4, terms.choose(condition, current, self._read(call, device)))
        return status

    def _get_handle(self, call: Call) -> Value:
        self._machine.memory.store(call.state, call.arguments[0], 8, call.arguments[1])
        return 0

    def _get_device(self, call: Call) -> Value:
        self._machine.memory.store(call.state, call.arguments[0], 4, self.current_device(call))
        return 0

    def current_device(self, call: Call) -> Value:
        return self._read(call, self._device)

    def set_device(self, call: Call, device: Value) -> None:
        self._machine.memory.store(call.state, self._device, 4, device)

    def _set_device(self, call: Call) -> Value:
        self.set_device(call, call.arguments[0])
        return status_code()

    def _reset(self, call: Call) -> Value:
        for note in self._notes.values():
            self._machine.memory.store(call.state, note, 4, NOT_SET)
        return status_code()


def _is_for(made_for: Value, device: Value) -> Integer:
    """The device may itself be a choice, so it is looked for before a choice is taken apart."""
    done: dict[Value, Integer] = {device: 1, NOT_SET: 1}

    def visit(node: Value) -> Integer:
        if node not in done:
            if isinstance(node, Term) and node.op == "if":
                done[node] = terms.choose_integer(node.args[0], visit(node.args[1]), visit(node.args[2]))
            else:
                done[node] = terms.compare("eq", node, device)
        return done[node]

    return visit(made_for)


def _dim3_pair(arguments: list[Value]) -> tuple[Dims, Dims]:
    """Two `dim3` passed by value: each is (i64, i32) on x86-64 and one 16-byte value on Arm."""

    def dim3(words: list[Value]) -> Dims:
        size = 8 if len(words) == 2 else 16
        z = words[1] if len(words) == 2 else cells.part(words[0], size, 8, 4)
        x, y = (terms.integer(cells.part(words[0], size, at, 4)) for at in (0, 4))
        return x, y, terms.integer(z)

    half = len(arguments) // 2
    return dim3(arguments[:half]), dim3(arguments[half:])
