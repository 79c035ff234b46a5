"""Models of the C library, the C++ runtime's support functions, and LLVM's intrinsics."""

import re

from launchfit.analysis.ir.syntax import IrError
from launchfit.analysis.models.effects import (
    Model,
    callee_name,
    describe_call,
    give_to_unread_code,
    overwrite_pointee,
    pointer_arguments,
    result_of,
)
from launchfit.analysis.symbolic import cells, intervals, objects, reals, terms
from launchfit.analysis.symbolic.calls import STANDARD
from launchfit.analysis.symbolic.frames import Call
from launchfit.analysis.symbolic.machine import Machine
from launchfit.analysis.symbolic.memory import pointees
from launchfit.analysis.symbolic.objects import MemoryObject
from launchfit.analysis.symbolic.terms import Integer, Origin, Symbol, Value

_MATH = re.compile(r"(?:llvm\.)?([a-z]+?\d*)(?:f|\.f\d+)?$")
_LONGEST_COPY = 1 << 20
_WIDEST_INTEGER = 8
_ONLY_MARKS = re.compile(
    r"llvm\.(lifetime|invariant|prefetch|stack|va_end|dbg|assume|objectsize|var\.|experimental\.noalias)"
)


def _nothing(machine: Machine, call: Call) -> Value:
    return result_of(call, Origin.OPAQUE) if call.instruction.type.size else None


def _succeeds(machine: Machine, call: Call) -> Value:
    return result_of(call, Origin.STATUS)


def _first_argument(machine: Machine, call: Call) -> Value:
    return call.arguments[0]


def _from_the_world(machine: Machine, call: Call) -> Value:
    return result_of(call, Origin.INPUT, describe_call(machine, call))


def _next_option(machine: Machine, call: Call) -> Value:
    """Models `getopt`, which leaves a word of the command line in `optarg`."""
    give_to_unread_code(machine, call)
    if "optarg" in (module := call.location.module).variables:
        word = Symbol(Origin.INPUT, name="optarg")
        machine.memory.store(call.state, machine.variables.object(module, "optarg").at(), 8, word)
    return result_of(call, Origin.INPUT, "the option")


def _returns_twice(machine: Machine, call: Call) -> Value:
    raise IrError(f"it calls `{callee_name(call)}`, to which any later call may jump back")


def _read_into(first: int, last: int | None) -> Model:
    def model(machine: Machine, call: Call) -> Value:
        for address in call.arguments[first:last]:
            overwrite_pointee(machine, call, address, None, Origin.INPUT)
        return result_of(call, Origin.INPUT)

    return model


def _write_into(machine: Machine, call: Call) -> Value:
    overwrite_pointee(machine, call, call.arguments[0], None)
    return result_of(call, Origin.UNREAD)


def _print(machine: Machine, call: Call) -> Value:
    """Models `printf` and its variants, in which `%n` writes to an integer and `%p` exposes its address."""
    if "sprintf" in call.name or "snprintf" in call.name:
        overwrite_pointee(machine, call, call.arguments[0], None)
    for address in pointer_arguments(call)[1:]:
        if any(target.size <= _WIDEST_INTEGER and not target.is_constant for target in pointees(address)):
            machine.memory.expose(call.state, [address])
            overwrite_pointee(machine, call, address, None)
    return result_of(call, Origin.UNREAD)


def _allocate(machine: Machine, call: Call) -> Value:
    size = call.arguments[0]
    return MemoryObject(size=size if isinstance(size, int) and size >= 0 else cells.ENDLESS).at()


def _allocate_zeroed(machine: Machine, call: Call) -> Value:
    return MemoryObject(initial={0: (cells.ENDLESS, 0)}).at()


def _fill(machine: Machine, call: Call) -> Value:
    destination, source, size = call.arguments[:3]
    copies, memory = "set" not in call.name, machine.memory
    machine.aliasing.copied_to(destination)
    if isinstance(size, int) and 0 < size <= _LONGEST_COPY:
        zeros = 0 if source == 0 else terms.opaque("it is filled byte by byte")
        content = memory.load(call.state, source, size) if copies else zeros
        machine.namer.note_transfer(destination, source)
        memory.store(call.state, destination, size, content)
    elif size != 0:
        for origin in pointees(source) if copies else ():
            memory.expose(call.state, [value for _, value in call.state.cells(origin).values()])
        overwrite_pointee(machine, call, destination, None, Origin.OPAQUE)
    return destination


def _number(call: Call, at: int = 0) -> Integer:
    return terms.signed(terms.integer(call.arguments[at]), call.instruction.type.bits)


def _absolute(machine: Machine, call: Call) -> Value:
    number = _number(call)
    opposite = terms.signed(terms.arithmetic("sub", 0, number), call.instruction.type.bits)
    return terms.choose(terms.compare("le", 0, number), number, opposite)


def _is_finite(machine: Machine, call: Call) -> Value:
    return reals.in_class(call.arguments[0], terms.bounds(call.arguments[1])[0])


def _with_overflow(machine: Machine, call: Call) -> Value:
    """Models `llvm.*.with.overflow`, which `new[]` and checked arithmetic use: a result and a flag."""
    kind, name = call.instruction.argument_types[0], call.name.split(".")[1]
    read = terms.signed if name[0] == "s" else terms.unsigned
    exact = terms.arithmetic(
        name[1:], *(read(terms.integer(argument), kind.bits) for argument in call.arguments)
    )
    low, high = intervals.window(kind.bits, signed=name[0] == "s")
    has_wrapped = terms.any_of((terms.less(exact, low), terms.less(high, exact)))
    return cells.pack({0: (kind.size, exact), kind.size: (1, has_wrapped)}, 2 * kind.size)


def _intrinsic(machine: Machine, call: Call) -> Value:
    if pointer_arguments(call) and not _ONLY_MARKS.match(call.name):
        give_to_unread_code(machine, call)
    return result_of(call, Origin.OPAQUE)


def _throw(machine: Machine, call: Call) -> Value:
    """Models `__cxa_throw`. The runtime later calls the exception's destructor, if it has one."""
    destructor = objects.function_at(call.arguments[2])
    if destructor and not destructor.name.startswith(STANDARD):
        give_to_unread_code(machine, call)
    return None


def _release_guard(machine: Machine, call: Call) -> Value:
    machine.memory.store(call.state, call.arguments[0], 1, 1)
    return None


def _once(machine: Machine, call: Call) -> Value:
    """Models `pthread_once`. `std::call_once` passes it a proxy, which calls what `__once_call` holds."""
    flag, routine = call.arguments
    state, module = call.state, call.location.module
    if "_ZSt11__once_call" in module.variables and any(
        target.function and target.function.name == "__once_proxy" for target in pointees(routine)
    ):
        routine = machine.memory.load(state, machine.variables.object(module, "_ZSt11__once_call").at(), 8)
    is_first = terms.compare("eq", machine.memory.load(state, flag, 4), 0)

    def first_time(inner: Call) -> None:
        machine.call_pointer(inner, routine)
        machine.memory.store(inner.state, flag, 4, 1)

    machine.call_if(call, is_first, first_time)
    return 0


_MODELS: list[tuple[str, Model]] = [
    (r"llvm\.mem(cpy|move|set)\..*|mem(cpy|move|set)", _fill),
    (r"llvm\.(expect|threadlocal|launder|strip)\..*", _first_argument),
    (r"llvm\.eh\.sjlj\.setjmp", _returns_twice),
    (r"llvm\.is\.constant\..*", lambda machine, call: 0),
    (r"llvm\.abs\.i\d+|l{0,2}abs", _absolute),
    (r"llvm\.is\.fpclass\..*", _is_finite),
    (r"llvm\.[su](add|sub|mul)\.with\.overflow\.i\d+", _with_overflow),
    (r"llvm\.va_(start|copy).*|strn?c(py|at)|strftime", _write_into),
    (r"v?(f|sn?)?printf", _print),
    (r"llvm\..*", _intrinsic),
    (r"_Zn[wa]m(St11align_val_t)?|malloc|__cxa_allocate_exception", _allocate),
    (r"calloc", _allocate_zeroed),
    (r"__cxa_guard_acquire", lambda machine, call: 1),
    (r"__cxa_throw", _throw),
    (r"__cxa_guard_release", _release_guard),
    (r"pthread_once", _once),
    (r"pthread_(mutex|rwlock)_\w+|__cxa_(thread_)?atexit|fclose|fflush|fseeko?", _succeeds),
    (r"_Zd[la]Pv.*|free|__cxa_(end_catch|rethrow|free_exception|guard_abort)", _nothing),
    (r"f?puts|f?putc|putchar|fwrite|perror|strn?casecmp|srand|nvtx\w+", _nothing),
    (r"(a?(sin|cos|tan)h?|erf|expm1|log1p|fmod|l{0,2}round|l{0,2}rint|nearbyint|ldexp)f?|strerror", _nothing),
    (r"exit|abort|__assert_fail|__errno_location|omp_get_\w+", _nothing),
    (r"rand|random|clock|fopen|ftello?|feof|getchar|f?getc", _from_the_world),
    (r"getopt(_long(_only)?)?", _next_option),
    (r"_*(sig)?setjmp|[gs]etcontext|swapcontext", _returns_twice),
    (r"fread|fgets|time", _read_into(0, 1)),
    (r"gettimeofday", _read_into(0, 2)),
    (r"read|clock_gettime", _read_into(1, 2)),
    (r"(__isoc\d+_)?scanf", _read_into(1, None)),
    (r"(__isoc\d+_)?fscanf", _read_into(2, None)),
]


def model_for(name: str) -> Model | None:
    if (found := _MATH.match(name)) and found[1] in reals.FUNCTIONS:
        return lambda machine, call: reals.function(found[1], call.instruction.type.size, *call.arguments)
    return next((model for pattern, model in _MODELS if re.fullmatch(pattern, name)), None)
