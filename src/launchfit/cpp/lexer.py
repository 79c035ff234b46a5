"""C++'s comments, literals, words and brackets. Text is blanked and never cut, so that offsets hold."""

import re
import sys
from functools import lru_cache
from typing import NamedTuple

BOM = "\ufeff"
_KEYWORD_LIST = """
    alignas asm auto bool char class const consteval constexpr decltype double enum explicit extern float
    friend inline int long namespace noexcept operator requires return short signed sizeof static struct
    template throw typedef typename union unsigned using void volatile __extension__ __inline __inline__
    __restrict __restrict__
"""
KEYWORDS = frozenset(_KEYWORD_LIST.split())

_STRING = r'"(?:[^"\\\n]++|\\\r?(?s:.))*+"'
_CHARACTER = r"'(?:\\.[^'\n]{0,8}|[^'\\\n])'"
RAW_STRING = r'"(?<=R")(?P<tag>[^()\\\s"]{0,16})\((?s:.*?)\)(?P=tag)"'
LITERAL = rf"""{_STRING}|{_CHARACTER}|['"]"""
"""A pattern for a string, a character, or a lone quote as in `1'000`."""
DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w*)((?:.*\\\r?\n)*.*)", re.MULTILINE)
_NOT_CODE = re.compile(
    rf"\A{BOM}|//(?:\\\r?\n|[^\r\n])*|/\*(?s:.*?)(?:\*/|\Z)"
    rf"|(?P<string>{RAW_STRING}|{_STRING})|(?P<character>(?<!\w)(?:u8|[uUL])?{_CHARACTER})"
)
_WORD = re.compile(r"[A-Za-z_]\w*")
_TEMPLATE_ARGUMENTS = re.compile(r"(?<=\w)<(?:[^<>()?;{}]*>|[^<>()]*>(?=::))")
_NESTING = {",": 0, "(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
_PUNCTUATION = re.compile(r"[,()\[\]{}<>]")
_DEEPEST = 48


class Extent(NamedTuple):
    start: int
    end: int


def balanced(opener: str, closer: str) -> str:
    """Returns a pattern for one bracketed group. Letting the regex engine skip bodies makes reading quick."""
    pattern = "(?!)"
    for _ in range(_DEEPEST):
        pattern = rf"""\{opener}(?:[^{opener}{closer}"']++|{LITERAL}|{pattern})*+\{closer}"""
    return pattern


PARENTHESES = balanced("(", ")")
BRACES = re.compile(balanced("{", "}"))


def blanked(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda found: " " * len(found[0]), text)


def without_directives(code: str) -> str:
    return DIRECTIVE.sub(lambda found: _spaces(found[0]), code)


def without_comments(text: str) -> str:
    return _NOT_CODE.sub(lambda found: found["string"] or found["character"] or _spaces(found[0]), text)


def only_code(text: str) -> str:
    """Returns the text with spaces in place of its comments and of what its literals hold."""
    return _NOT_CODE.sub(
        lambda found: f'"{_spaces(found[0][1:-1])}"' if found["string"] else _spaces(found[0]), text
    )


@lru_cache(maxsize=1 << 16)
def words(text: str) -> frozenset[str]:
    return frozenset(map(sys.intern, set(_WORD.findall(text)) - KEYWORDS))


def list_items(text: str, closer: str = ")") -> tuple[list[Extent], int | None]:
    """Returns the items of a list that opens just before `text`, and the offset after it, if it closes.

    Where the closer is `>`, each `<` is a bracket. Elsewhere only those that look like a template's are.
    """
    masked = text
    while closer != ">" and _TEMPLATE_ARGUMENTS.search(masked):
        masked = _TEMPLATE_ARGUMENTS.sub(lambda found: "_" * len(found[0]), masked)
    items, start, depth, angles = [], 0, 0, 0
    for found in _PUNCTUATION.finditer(masked):
        char, at = found[0], found.start()
        closes = char in ")]}" or (angles == 0 and masked.startswith(closer, at))
        if depth == 0 and (closes or (char == "," and angles == 0)):
            if item := text[start:at].strip(" \t\r\n\\"):
                first = text.index(item, start)
                items.append(Extent(first, first + len(item)))
            if closes:
                return items, at + len(closer)
            start = at + 1
        elif char not in "<>":
            depth += _NESTING[char]
        elif depth == 0 and closer == ">":
            angles += 1 if char == "<" else -1
    return items, None


def split_arguments(text: str, closer: str = ">") -> list[str]:
    """Returns a list's items, each on one line.

    The default closer suits types, in brackets of any kind, and `)` suits expressions.
    """
    return [" ".join(text[start:end].split()) for start, end in list_items(text, closer)[0]]


def _spaces(text: str) -> str:
    """Returns the text with a space for each character but its line ends."""
    return re.sub(r"[^\r\n]", " ", text)
