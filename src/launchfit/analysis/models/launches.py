"""Models of the runtime's calls that launch a kernel."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from launchfit.analysis.ir.module import IrFunction
from launchfit.analysis.models.effects import status_code
from launchfit.analysis.models.events import (
    Dims,
    LaunchEvent,
    LaunchShape,
    Stack,
)
from launchfit.analysis.models.launch_attributes import LaunchAttributes, read_attributes
from launchfit.analysis.models.settings import Kernels, KernelSettings, kernels_at, stack_of
from launchfit.analysis.symbolic import cells, objects, terms
from launchfit.analysis.symbolic.frames import Call
from launchfit.analysis.symbolic.machine import Machine
from launchfit.analysis.symbolic.objects import MemoryObject
from launchfit.analysis.symbolic.terms import Value

_KERNEL_NODE, _KERNEL_NODE_OFFSET = 0, 16
_LAUNCH_TEMPLATE = re.compile("_ZL?18cudaLaunchKernelExI")
_ARRAY_REFERENCE = re.compile(r"[RO]K?A\d*_")


def only_packs_arguments(function: IrFunction) -> bool:
    """Says whether a function is `cudaLaunchKernelEx`, with no argument to convert by a call or to decay.

    Running it would be a quarter of the work on a file with many launches.
    """
    if not _LAUNCH_TEMPLATE.match(function.name) or _ARRAY_REFERENCE.search(function.name):
        return False
    module = function.module
    lambdas = {name for name in function.mentions if _LAUNCH_TEMPLATE.match(name.replace("_ZZ", "_Z", 1))}
    others = function.mentions.union(*map(module.mentions, lambdas)) - lambdas
    is_plain = all(name.startswith(("cudaLaunchKernelExC", "llvm.")) for name in others)
    return is_plain and bool(others) and len(function.dereferenceable) == len(function.parameters) - 2


class _Node(NamedTuple):
    """A kernel's node in a graph."""

    kernels: Kernels
    shape: LaunchShape
    attributes: LaunchAttributes
    stack: Stack


class LaunchCalls:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.settings, self.kernels = KernelSettings(machine), partial(kernels_at, machine)
        self._nodes: dict[Value, _Node] = {}
        self.handlers: dict[str, Callable[[Call], Value]] = {
            **self.settings.handlers,
            **dict.fromkeys(
                ("GraphKernelNodeSetAttribute", "GraphKernelNodeCopyAttributes"), self._set_node_attribute
            ),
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
            **dict.fromkeys(("GetFuncBySymbol", "GetKernel", "KernelGetFunction"), self._get_handle),
        }

    def finish_configured(self, call: Call, kernel: str | None) -> None:
        """Records a launch at the call that follows a `<<<...>>>`."""
        frame = self._machine.frames[-1]
        assert frame.configuration
        frame.calling_at, arguments = frame.configuration
        frame.configuration = None
        shape = LaunchShape(*_dim3_pair(arguments[:-2]), terms.integer(arguments[-2]))
        self._launch(call, [(1, kernel)], shape)

    def _configure(self, call: Call) -> Value:
        self._machine.frames[-1].configuration = call.location.node, call.arguments
        return 0

    def _read(self, call: Call, address: Value, offset: int = 0, size: int = 4) -> Value:
        return self._machine.memory.load(call.state, objects.advance(address, offset), size)

    def _record(
        self, call: Call, kernels: Kernels, shape: LaunchShape, attributes: LaunchAttributes, stack: Stack
    ) -> None:
        machine = self._machine
        for condition, kernel in kernels:
            settled = attributes.applied_to(shape, partial(self.settings.read, call, kernel))
            settled = settled._replace(inherits_opt_in=self.settings.is_inherited(call, kernel))
            path = call.state.path.guarded(condition, call.location, len(kernels))
            no_alias = machine.aliasing.relied_on and machine.memory.no_alias
            machine.events.append(
                LaunchEvent(kernel, stack, path, settled, no_alias, machine.branched_on_target)
            )

    def _launch(
        self, call: Call, kernels: Kernels, shape: LaunchShape, attributes: LaunchAttributes | None = None
    ) -> Value:
        machine = self._machine
        self._record(call, kernels, shape, attributes or LaunchAttributes(), stack_of(machine))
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
        attributes = read_attributes(
            partial(self._read, call, entries), terms.unsigned(terms.integer(count), 32)
        )
        shape = LaunchShape(self._dim3(call, config, 0), self._dim3(call, config, 12), smem)
        return self._launch(call, self.kernels(kernel), shape, attributes)

    def launch_packed(self, call: Call) -> Value:
        """Models the template `cudaLaunchKernelEx`, which passes the kernel copies of its references."""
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
        kernels, memory = self.kernels(self._read(call, node, kernel, 8)), self._machine.memory
        if "Add" in call.name:
            handle: Value = MemoryObject(is_constant=True).at()
            memory.store(call.state, call.arguments[0], 8, handle)
        else:
            handle = call.arguments[-2]
        attributes = self._nodes[handle].attributes if handle in self._nodes else LaunchAttributes()
        self._nodes[handle] = _Node(kernels, shape, attributes, stack_of(self._machine))
        return self._launch(call, kernels, shape, attributes)

    def _set_node_attribute(self, call: Call) -> Value:
        """Records a graph's node again with its new attribute, since the runtime checks it again."""
        handle, number, value = (*call.arguments, None)[:3]
        known = self._nodes.get(handle)
        attributes = known.attributes if known else LaunchAttributes()
        changed = attributes.with_attribute(
            1, number if value else terms.opaque("it is copied"), partial(self._read, call, value)
        )
        if known:
            # Paths may differ in their attributes, which a second one would mix up.
            is_mixed = attributes != LaunchAttributes() and bool(call.state.path.guards)
            self._nodes[handle] = known._replace(
                attributes=changed._replace(is_not_modelled=1) if is_mixed else changed
            )
            self._record(call, known.kernels, known.shape, self._nodes[handle].attributes, known.stack)
        elif changed != attributes:
            side = terms.opaque("the graph's node is not known", 32)
            shape = LaunchShape((side, side, side), (side, side, side), side)
            self._record(call, [(1, None)], shape, changed, stack_of(self._machine))
        return status_code()

    def _dim3(self, call: Call, address: Value, offset: int) -> Dims:
        x, y, z = (terms.integer(self._read(call, address, offset + at)) for at in (0, 4, 8))
        return x, y, z

    def _get_handle(self, call: Call) -> Value:
        self._machine.memory.store(call.state, call.arguments[0], 8, call.arguments[1])
        return 0


def _dim3_pair(arguments: list[Value]) -> tuple[Dims, Dims]:
    """Returns two `dim3` passed by value. Each is (i64, i32) on x86-64 and one 16-byte value on Arm."""

    def dim3(words: list[Value]) -> Dims:
        size = 8 if len(words) == 2 else 16
        z = words[1] if len(words) == 2 else cells.part(words[0], size, 8, 4)
        x, y = (terms.integer(cells.part(words[0], size, at, 4)) for at in (0, 4))
        return x, y, terms.integer(z)

    half = len(arguments) // 2
    return dim3(arguments[:half]), dim3(arguments[half:])
