"""Gives the statements in a macro's arguments their own lines, which the preprocessor runs into one.

Each is marked in the source with a name that holds its line. Those become `#line` after preprocessing.
"""

import re

_MARK = b"__launchfit_line_"
_STRING = (
    rb'R"(?P<fence>[^ ()\\\n]{0,16})\(.*?\)(?P=fence)"|"(?:\\.|[^"\\\n])*"|(?<!\d)\'(?:\\.|[^\'\\\n])+\''
)
_TOKEN = re.compile(
    rb"//[^\n]*|/\*.*?\*/|^[ \t]*#(?:\\\r?\n|[^\n])*|" + _STRING + rb"|(?P<sign>[(){};,])|(?P<word>\w+)",
    re.DOTALL | re.MULTILINE,
)
_LAUNCH = re.compile(rb"[^;,]{0,200}?(<\s*<\s*<|Launch\w*Kernel)|[^;\n]*<\s*<\s*<")
_MARKS = re.compile(_MARK + rb"(\d+) ?")
_MARK_OR_STRING = re.compile(_STRING + rb"|" + _MARK + rb"(?P<line>\d+)")
_LINE_MARKER = re.compile(rb"# (\d+) ")


def marked(source: bytes) -> bytes:
    """Returns the source with line marks. A mark of line 0 ends a block, and the macro's own text resumes."""
    pieces, copied, line, counted = list[bytes](), 0, 1, 0
    parentheses = braces = opened_at = 0
    previous = b""
    for token in _TOKEN.finditer(source):
        at, sign, mark = token.start(), token["sign"], None
        line, counted = line + source.count(b"\n", counted, at), at
        if (
            token["word"]
            and parentheses
            and line > opened_at
            and not source[source.rfind(b"\n", 0, at) : at].strip()
        ):
            starts_a_statement = braces and previous in (b";", b"{", b"}")
            mark = (
                line
                if starts_a_statement or (previous in (b",", b"(") and _LAUNCH.match(source, at))
                else None
            )
        elif sign in (b"(", b")"):
            opened_at = opened_at if parentheses else line
            parentheses = max(0, parentheses + (1 if sign == b"(" else -1))
            braces = braces if parentheses else 0
        elif sign in (b"{", b"}") and parentheses:
            braces += 1 if sign == b"{" else -1
            mark = 0 if not braces and previous in (b";", b"}") and line > opened_at else None
        if mark is not None:
            pieces += source[copied:at], b" %s%d " % (_MARK, mark)
            copied = at
        previous = sign or token["word"] or previous
    return b"".join((*pieces, source[copied:]))


def with_line_markers(preprocessed: bytes) -> bytes:
    pieces, copied = list[bytes](), 0
    while (found := preprocessed.find(_MARK, copied)) >= 0:
        start, end = preprocessed.rfind(b"\n", 0, found) + 1, preprocessed.index(b"\n", found)
        marker = preprocessed.rfind(b"\n# ", 0, start) + 1
        number = _LINE_MARKER.match(preprocessed, marker)
        line = int(number[1] if number else 1) + preprocessed.count(b"\n", marker, start) - 1

        def restored(token: re.Match[bytes], line: int = line) -> bytes:
            # A macro may have made a string of its argument.
            return (
                b"\n#line %d\n" % (int(token["line"]) or line) if token["line"] else _MARKS.sub(b"", token[0])
            )

        text = _MARK_OR_STRING.sub(restored, preprocessed[start:end])
        pieces += preprocessed[copied:start], text, b"\n#line %d" % (line + 1)
        copied = end
    return b"".join((*pieces, preprocessed[copied:]))
