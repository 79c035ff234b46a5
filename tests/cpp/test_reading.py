"""Names, bounds, declarations and guards, with no compiler."""

import operator
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from launchfit.cpp import outline as cutting
from launchfit.cpp.constants import value_of
from launchfit.cpp.declarations import declarations
from launchfit.cpp.guards import Guards
from launchfit.cpp.lexer import split_arguments
from launchfit.cpp.names import bare_name, demangle, matches, short_name, template_name
from launchfit.cpp.outline import Outline
from launchfit.cpp.source import SourceFile
from launchfit.place import Place

arguments = st.recursive(
    st.sampled_from(("int", "3", "a::b", "char const*")),
    lambda inner: st.builds(
        lambda shape, items: shape.format(", ".join(items)),
        st.sampled_from(("t<{}>", "void (*)({})")),
        st.lists(inner, min_size=1, max_size=3),
    ),
    max_leaves=6,
)


@given(st.lists(arguments, min_size=1, max_size=4), st.lists(arguments, max_size=3))
def test_names_come_apart_as_they_were_put_together(template, parameters):
    short = f"ns::(anonymous namespace)::blur<{', '.join(template)}>"
    name = f"{short}({', '.join(parameters)})"
    assert (short_name(name), bare_name(name)) == (short, "blur")
    assert split_arguments(short[len(template_name(name)) + 1 :]) == template
    assert [matches(pattern, name) for pattern in ("blur", "ns::bl*", "blu")] == [True, True, False]


def test_compilers_spellings_of_one_kernel_are_joined():
    spellings = ("_Z4statPi", "_ZL4statPi", "__nv_static_25__ab12cd34_5_k_cu_0a1b2c3d__Z4statPi")
    assert set(map(demangle, spellings)) == {"stat(int*)"}


@given(st.integers(1, 64), st.integers(1, 64), st.sampled_from("+*/"), st.sampled_from(("", "u", "UL")))
def test_a_bound_is_worked_out_from_a_template_argument(left, right, sign, suffix):
    operation = {"+": operator.add, "*": operator.mul, "/": operator.floordiv}[sign]
    assert value_of(f"$1 {sign} ({right}{suffix})", ["float", str(left)]) == operation(left, right)


NOISE = (
    'const char* text = "} __attribute__((global)) void fake() {";',
    'const char* jit = "__global__ void __launch_bounds__(256) jit()";',
    "char brace = '{';",
    'const char* raw = R"x(" })x";',
    "struct S { int f() { return '}'; } };",
    "#pragma once",
    'extern "C" { int c(int); }',
    "namespace other { enum { A, B }; }",
    "",
)


@given(st.lists(st.tuples(st.lists(st.sampled_from(NOISE), max_size=3), st.integers(1, 1024)), max_size=4))
def test_kernels_are_found_at_their_lines_among_any_declarations(kernels):
    lines, expected = [], []
    for at, (noise, bound) in enumerate(kernels):
        head = f"__attribute__((global)) void __attribute__((launch_bounds({bound}))) k{at}(int* p)"
        lines += [*noise, f"namespace n {{ {head} {{ if (p) {{}} }} }}"]
        expected.append((f"n::k{at}", len(lines), (str(bound),)))
    outline = Outline("\n".join(['# 1 "k.cu"', *lines]).encode(), "/src", ())
    found = declarations(outline, hip=False)
    assert [(each.name, each.place.line, each.bounds.arguments) for each in found] == expected


@given(st.lists(st.tuples(st.sampled_from(NOISE), st.sampled_from(("", "/usr/h.h", "/src/k.h"))), max_size=8))
def test_a_text_is_cut_alike_wherever_its_files_end(parts):
    """Each noise is inside a class and a namespace that start in one file and end in another."""
    lines = ['# 1 "k.cu"']
    for at, (noise, file) in enumerate(parts):
        marker = [f'# 1 "{file}"'] if file else []
        lines += [f"namespace n {{ struct s{at} {{", " " * 3000, *marker, "int a; };", noise, "}"]
    text = "\n".join(lines).encode()
    in_stretches = [Outline(text, "/src", ("/usr/",)).pieces for _ in range(2)]
    with patch.object(cutting, "_LEAST_REMEMBERED", len(text) + 1):
        assert in_stretches == [Outline(text, "/src", ("/usr/",)).pieces] * 2


def test_a_guard_that_only_picks_a_number_costs_no_compile(tmp_path):
    (tmp_path / "k.h").write_text(
        "#if __CUDA_ARCH__ == 750\nconstexpr uint32_t MOST = 1024;\n"
        "#elif __CUDA_ARCH__ == 860 || \\\n  __CUDA_ARCH__ == 890\n#define MOST 1536\n#endif\n"
        "#if __CUDA_ARCH__ == 1000\n#define PAIRS 1\n#endif\n"
    )
    assert Guards([SourceFile(str(tmp_path / "k.h"))]).exact_matches() == {"sm_100"}


def test_a_guard_is_quoted_without_its_comment_whatever_the_line_ends(tmp_path):
    text = '#if __CUDA_ARCH__ >= 800 && /* new */ \\\n  __has_include("a.h")  // why\nwork();\n#endif\n'
    for name, data in {"lf.h": text, "crlf.h": "\ufeff" + text.replace("\n", "\r\n")}.items():
        (tmp_path / name).write_bytes(data.encode())
        path = str(tmp_path / name)
        [guard] = Guards([SourceFile(path)]).deciding(Place(path, 3))
        assert (guard.place.line, guard.text) == (1, '#if __CUDA_ARCH__ >= 800 && __has_include("a.h")')
