"""Models of strings, and of numbers in them. Text is an input only if it came from outside the program."""

import re
from collections.abc import Callable

from launchfit.analysis.models.effects import (
    Model,
    describe_call,
    has_result_slot,
    overwrite_pointee,
    pointer_arguments,
    result_of,
)
from launchfit.analysis.symbolic import cells, objects, terms
from launchfit.analysis.symbolic.frames import Call
from launchfit.analysis.symbolic.machine import Machine
from launchfit.analysis.symbolic.objects import MemoryObject
from launchfit.analysis.symbolic.terms import Origin, Symbol, Term, Value

_STRING = "St7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE"
_STRING_SIZE = 32
_REST_OF_STREAM = 8
_WORD = re.compile(r"$|[A-Za-z]")
_DECIMAL = re.compile(r"\s*[-+]?(0|[1-9][0-9]{0,8})(?![0-9xX])")


def _text_at(address: Value) -> str | Term | None:
    """Returns a literal's characters, or the number that `to_string` has spelt there."""
    if not (isinstance(address, Term) and address.op == "pointer" and isinstance(address.args[1], int)):
        return None
    text, offset = address.args[0].text, address.args[1]
    return text[offset:] if isinstance(text, str) else text if offset == 0 else None


def origin_of(machine: Machine, call: Call, address: Value) -> Origin:
    """Returns the origin of the bytes at an address. A string or a stream counts as its text does."""
    first = terms.leaves(machine.memory.load(call.state, address, 1))
    is_input = any(isinstance(leaf, Symbol) and leaf.origin == Origin.INPUT for leaf in first)
    if is_input or any(target.name == "cin" for target in objects.targets_of(address)):
        return Origin.INPUT
    # The program's own text has one value, which no witness may guess.
    is_from_unread_code = any(isinstance(leaf, Symbol) and leaf.origin == Origin.UNREAD for leaf in first)
    return Origin.UNREAD if is_from_unread_code else Origin.OPAQUE


def _on_texts(
    address: Value, known: Callable[[str | Term], Value], otherwise: Callable[[Value], Value]
) -> Value:
    def answer(arm: Value) -> Value:
        text = _text_at(arm)
        found = None if text is None else known(text)
        return otherwise(arm) if found is None else found

    return terms.on_arms(address, answer)


def _number(text: str | Term) -> Value:
    if isinstance(text, Term):
        return text
    found = _DECIMAL.match(text)
    return int(found[0]) if found else None


def _parse(machine: Machine, call: Call) -> Value:
    """Models `atoi`, `strtol` and their variants."""
    is_strto = "strto" in call.name
    if is_strto and call.arguments[1] != 0:
        overwrite_pointee(machine, call, call.arguments[1], 8)
    is_decimal = bool(call.instruction.type.bits) and (not is_strto or call.arguments[2] in (0, 10))

    def unknown(arm: Value) -> Value:
        return result_of(call, origin_of(machine, call, arm), describe_call(machine, call, 1))

    return _on_texts(call.arguments[0], _number if is_decimal else lambda _: None, unknown)


def _parse_string(machine: Machine, call: Call) -> Value:
    """Models `std::stoi` and its variants, which say in `pos` how much they have read."""
    string, position, base = call.arguments
    origin = origin_of(machine, call, string)

    def used(text: str | Term) -> Value:
        if isinstance(text, Term):
            return _digits(text)
        return found.end() if (found := _DECIMAL.match(text)) else None

    start = machine.memory.load(call.state, string, 8) if base in (0, 10) else None
    if position != 0:
        length = _on_texts(
            start, used, lambda _: Symbol(origin, (1, 1 << 20), cause="a number has that length")
        )
        machine.memory.store(call.state, position, 8, length)
    texts = {arm: _text_at(arm) for arm in terms.leaves(start)}
    is_word = {arm: bool(_WORD.match(text)) for arm, text in texts.items() if isinstance(text, str)}
    if all(
        is_word.get(arm) or (text is not None and isinstance(_number(text), int))
        for arm, text in texts.items()
    ):
        machine.throw_unless(
            terms.truth(terms.on_arms(start, lambda arm: int(not is_word[arm]))), "invalid_argument"
        )
        return terms.on_arms(start, lambda arm: _number(texts[arm] or ""))
    unknown = result_of(call, origin, describe_call(machine, call, 1))
    return _on_texts(start, _number, lambda _: unknown)


def _digits(number: Term) -> Value:
    length: Value = Symbol(Origin.OPAQUE, (2, 20), cause="a number has that length")
    for count in range(19, 0, -1):
        fits = terms.all_of((terms.compare("le", 0, number), terms.less(number, 10**count)))
        length = terms.choose(fits, count, length)
    return length


def _length(machine: Machine, call: Call) -> Value:
    def unknown(arm: Value) -> Value:
        return result_of(call, origin_of(machine, call, arm), describe_call(machine, call, 1))

    is_whole = len(call.arguments) == 1
    return _on_texts(
        call.arguments[0], lambda text: len(text) if isinstance(text, str) and is_whole else None, unknown
    )


def _compare(machine: Machine, call: Call) -> Value:
    """Models `strcmp`, `strncmp` and `memcmp`. Only the result's sign is specified, so it is -1, 0 or 1."""
    unknown = result_of(call, Origin.OPAQUE)

    def compared(left: str | Term, right: str | Term, count: Value) -> Value:
        if not (
            isinstance(left, str) and isinstance(right, str) and (count is None or isinstance(count, int))
        ):
            return None
        if "mem" in call.name and (count or 0) > min(len(left), len(right)) + 1:
            return None
        return (left[:count] > right[:count]) - (left[:count] < right[:count])

    def against(left: str | Term, count: Value) -> Value:
        return _on_texts(call.arguments[1], lambda right: compared(left, right, count), lambda _: unknown)

    def within(count: Value) -> Value:
        return _on_texts(call.arguments[0], lambda left: against(left, count), lambda _: unknown)

    return terms.on_arms(call.arguments[2], within) if call.arguments[2:] else within(None)


def _scan(machine: Machine, call: Call) -> Value:
    text, form, *outputs = call.arguments
    origin, pattern = origin_of(machine, call, text), _text_at(form)
    parts = pattern.split("%d") if isinstance(pattern, str) and "%" not in pattern.replace("%d", "") else []
    expression = r"\s*([-+]?[0-9]{1,9}+)(?![0-9])".join(
        re.escape(part).replace("\\ ", r"\s*") for part in parts
    )
    matches = {
        arm: re.match(expression, own) for arm in terms.leaves(text) if isinstance(own := _text_at(arm), str)
    }
    if len(parts) == len(outputs) + 1 and all(matches.get(arm) for arm in terms.leaves(text)):
        for at, address in enumerate(outputs, 1):
            numbers = {arm: int(found[at]) for arm, found in matches.items() if found}
            machine.memory.store(call.state, address, 4, terms.on_arms(text, numbers.get))
        return len(outputs)
    for address in outputs:
        overwrite_pointee(machine, call, address, None, origin)
    return result_of(call, origin)


def _open_stream(machine: Machine, call: Call) -> Value:
    """Models the constructor of `istringstream`.

    A stream of known text points to the rest of it, from a word that every other use overwrites.
    """
    stream, string = call.arguments[:2]
    start, origin = machine.memory.load(call.state, string, 8), origin_of(machine, call, string)
    assert call.callee
    overwrite_pointee(machine, call, stream, call.callee.dereferenceable.get(0), origin)
    if all(isinstance(_text_at(arm), str) for arm in terms.leaves(start)):
        machine.memory.store(call.state, objects.advance(stream, _REST_OF_STREAM), 8, start)
    return None


def _extract_int(machine: Machine, call: Call) -> Value:
    stream, output = call.arguments
    place, origin = objects.advance(stream, _REST_OF_STREAM), origin_of(machine, call, stream)
    rest = machine.memory.load(call.state, place, 8)
    texts = {arm: _text_at(arm) for arm in terms.leaves(rest)}
    found = {
        arm: number for arm, own in texts.items() if isinstance(own, str) and (number := _DECIMAL.match(own))
    }
    if len(found) < len(texts):
        overwrite_pointee(machine, call, stream, 2 * _REST_OF_STREAM, origin)
        overwrite_pointee(machine, call, output, 4, origin)
    else:
        machine.memory.store(call.state, output, 4, terms.on_arms(rest, lambda arm: int(found[arm][0])))
        after = terms.on_arms(rest, lambda arm: objects.advance(arm, found[arm].end()))
        machine.memory.store(call.state, place, 8, after)
    return stream


def _from_the_environment(machine: Machine, call: Call) -> Value:
    sets_it = not {"setenv", "putenv"}.isdisjoint(call.location.module.functions)
    return result_of(call, Origin.UNREAD if sets_it else Origin.INPUT, describe_call(machine, call))


def _hold(machine: Machine, call: Call, start: Value, origin: Origin) -> None:
    """Sets a string's text.

    Known text is pointed to, as in a real string, until any change overwrites that.
    """
    string = call.arguments[0]
    overwrite_pointee(machine, call, string, _STRING_SIZE, origin)
    if all(_text_at(arm) is not None for arm in terms.leaves(start)):
        machine.memory.store(call.state, string, 8, start)


def _from_characters(machine: Machine, call: Call) -> Value:
    _hold(machine, call, call.arguments[1], origin_of(machine, call, call.arguments[1]))
    return None


def _copy(machine: Machine, call: Call) -> Value:
    start, origin = (
        machine.memory.load(call.state, call.arguments[1], 8),
        origin_of(machine, call, call.arguments[1]),
    )
    if "EOS" in call.name:
        overwrite_pointee(machine, call, call.arguments[1], _STRING_SIZE)
    _hold(machine, call, start, origin)
    return call.arguments[0]


def _from_number(machine: Machine, call: Call) -> Value:
    [(kind, value)] = list(zip(call.instruction.argument_types, call.arguments, strict=True))[1:]
    number = terms.wrap("unsigned" if call.name[-1] in "jmy" else "signed", terms.integer(value), kind.bits)
    text = MemoryObject(text=number if isinstance(number, Term) else str(number), is_constant=True)
    text.initial = cells.filled(terms.opaque("it is in a string"))
    _hold(machine, call, text.at(), Origin.OPAQUE)
    return None


def _characters(machine: Machine, call: Call) -> Value:
    start = machine.memory.load(call.state, call.arguments[0], 8)
    is_known = all(_text_at(arm) is not None for arm in terms.leaves(start))
    origin = origin_of(machine, call, call.arguments[0])
    return start if is_known else result_of(call, origin, describe_call(machine, call))


def _equal(machine: Machine, call: Call) -> Value:
    """Models `==` and `!=` between a string and characters."""
    start, unknown = machine.memory.load(call.state, call.arguments[0], 8), result_of(call, Origin.UNREAD)

    def against(left: str | Term) -> Value:
        def same(right: str | Term) -> Value:
            return (
                int((left == right) == ("eq" in call.name[:6]))
                if isinstance(left, str) and isinstance(right, str)
                else None
            )

        return _on_texts(call.arguments[1], same, lambda _: unknown)

    return _on_texts(start, against, lambda _: unknown)


def origin_of_result(machine: Machine, call: Call) -> Origin:
    """Returns the origin of the text from any other string or stream function, by its source argument."""
    if re.search(r"basic_i?fstream", call.name[:40]):
        return Origin.INPUT
    is_made_here = has_result_slot(call) or re.search(r"C[12][EI]", call.name)
    sources = pointer_arguments(call)[1:] if is_made_here else pointer_arguments(call)
    return min((origin_of(machine, call, source) for source in sources[:1]), default=Origin.UNREAD)


MODELS: list[tuple[str, Model]] = [
    (r"ato(i|l|ll|f)|(__isoc23_)?strto(u?ll?|[df])", _parse),
    (r"strn?len", _length),
    (r"strn?cmp|memcmp", _compare),
    (r"(__isoc\d+_)?sscanf", _scan),
    (r"(secure_)?getenv", _from_the_environment),
    (r"_ZNSt7__cxx11\d+sto(i|u?ll?)ERKNS_12basic_stringIc.*", _parse_string),
    (
        r"_ZNSt7__cxx1119basic_istringstreamIcSt11char_traitsIcESaIcEEC1E(RK|O)NS_12basic_string.*",
        _open_stream,
    ),
    (r"_ZNSirsERi", _extract_int),
    (r"_ZNSt7__cxx119to_stringE[ijlmxy]", _from_number),
    (rf"_ZN{_STRING}C[12](IS3_E)?EPKcRKS3_", _from_characters),
    (rf"_ZN{_STRING}(C[12]|aS)E(RK|O)S4_", _copy),
    (rf"_ZNK{_STRING}(5c_str|4data)Ev", _characters),
    (r"_ZSt(eq|ne)IcSt11char_traitsIcESaIcEEbRKNSt7__cxx1112basic_stringIT_T0_T1_EEPKS5_", _equal),
]
