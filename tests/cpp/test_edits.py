"""Finding and changing heads and launches, with no compiler."""

import pytest
from cpp.samples import read, sources
from hypothesis import given

from launchfit.cpp.edits import applied
from launchfit.cpp.heads import find_head
from launchfit.cpp.launches import before_launch, find_launch, threads_expressions
from launchfit.cpp.records import Declaration
from launchfit.cpp.source import NoSafeEdit
from launchfit.place import Place


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def result(splices):
    [data] = applied(splices).values()
    return data.decode()


def head_of(text, line):
    place = Place("k.cu", line)
    lines = dict.fromkeys(("first_line", "name_line", "last_line"), line)
    declaration = Declaration(
        name="k", signature="", place=place, is_kernel=True, is_definition=True, **lines
    )
    return find_head(declaration, *read(text))


def launch_in(text):
    line = text[: text.index("/*@*/")].count("\n") + 1
    column = text.split("\n")[line - 1].index("/*@*/") + 1
    return find_launch(Place("k.cu", line, column), "k", *read(text.replace("/*@*/", "")))


@pytest.mark.parametrize(
    ("expected", "line"),
    [
        ("__global__ void B k(int a) {}", 1),
        ("static __global__ void B\nk(int a,\n  int b) {}", 2),
        ("  B\n  static __global__ void k(int a,\n      int b) {}", 1),
        ('extern "C" __global__ void B k(int a,\n  int b) {}', 1),
        ("template <> __global__ void B ns::k<float>(int a) {}", 1),
        ("__global__ void k(int); __global__ void B k(int a) {}", 1),
        ("// k(a) {\nKERNEL B k(int a) { /* k( */ }", 2),
        ("#ifdef A\n__global__ void\n#else\n__global__ void\n#endif\nB k(int a) {}", 6),
    ],
)
def test_where_a_bound_goes(expected, line):
    source = expected.replace("B\n  static", "static").replace("\nB ", "\n").replace(" B", "")
    assert result([head_of(source, line).with_bound("B")]) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("{ /*@*/k<T, 3><<<g, Traits<T, 3>::threads, s>>>(a); }", "Traits<T, 3>::threads"),
        ("{\n  dim3 b(kX, kY + 1, 1);\n  k<T>\n  /*@*/<<<g, b>>>(a); }", "kX * (kY + 1)"),
        ("{\n  const int t = kN;\n  dim3 b = {t, 1};\n  /*@*/k<<<g, b>>>(a); }", "kN"),
        ("{ {\n  int t = kOld; }\n  /*@*/k<<<g, t>>>(a); }", "t"),
        ("{ /*@*/DISPATCH([&] { j<<<g, kOther>>>(); k<<<g, kN>>>(); }); }", "kN"),
        ("{ /*@*/hipLaunchKernelGGL((k<T, 3>), g, dim3(kN), 0, 0, a); }", "kN"),
        ("{ CHECK(/*@*/cudaLaunchKernel((void*)k, g, kN, args, 0, 0)); }", "kN"),
        ("{ int t = Config::threads; /*@*/k<<<g, t>>>(a); }", "Config::threads"),
        ("{}\nnamespace {\n  const int kN = 1;\n  void g() { /*@*/k<<<g, kN>>>(a); } }", "kN"),
        ("\n#define RUN(f, n) \\\n  f<<<1, n>>>()\n{ /*@*/RUN(k, 2 * kN); }", "2 * kN"),
    ],
)
def test_the_block_in_the_launchs_own_words(source, expected):
    assert threads_expressions(launch_in(f"void f() {source}"))[-1] == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("{\n\t/*@*/L;\n}", "{\n\tS;\n\tL;\n}"),
        ("{ if (a) /*@*/L; else b(); }", "{ if (a) { S; L; } else b(); }"),
        ("{ if (a) b(); else /*@*/L; }", "{ if (a) b(); else { S; L; } }"),
        (
            "{\n  for (i = 0; i < n; ++i)\n    /*@*/L;  // x\n}",
            "{\n  for (i = 0; i < n; ++i) {\n    S;\n    L;  // x\n  }\n}",
        ),
        (
            "{\r\n  if (a)  // x\r\n    /*@*/L;\r\n  else b();\r\n}",
            "{\r\n  if (a) {  // x\r\n    S;\r\n    L;\r\n  } else b();\r\n}",
        ),
        ("{ switch (a) { case A::b: /*@*/L; break; } }", "{ switch (a) { case A::b: S; L; break; } }"),
        ("{ f([&] { /*@*/L; }); }", "{ f([&] { S; L; }); }"),
    ],
)
def test_a_statement_before_a_launch_keeps_the_flow(source, expected):
    launch = "k<<<dim3{1, 2}, 3>>>(a)"
    assert result(before_launch(launch_in(source.replace("L", launch)), ["S;"])) == expected.replace(
        "L", launch
    )


def test_a_launch_in_a_condition_is_left_alone():
    launch = launch_in("{ if (a) b(); else if (/*@*/cudaLaunchKernel(k, g, t, 0, s, 0)) { c(); } d(); }")
    with pytest.raises(NoSafeEdit, match="part of a condition"):
        before_launch(launch, ["S;"])


def test_a_name_is_in_scope_only_if_declared_earlier_and_outside_functions():
    text = "#define A 1\nvoid f() { const int B = 1; }\nenum { C };\n// const D = 1;\nHERE\nconst int E = 1;"
    documents, scope = read(text)
    assert [name for name in "ABCDE" if scope.sees(name, documents["k.cu"], text.index("HERE"))] == ["A", "C"]


@given(sources)
def test_any_text_is_read_or_refused(data):
    documents, scope = read(data)
    document = documents["k.cu"]
    assert len(document.code) == len(document.plain) == len(document.text)
    assert document.plain.count("\n") == document.text.count("\n")
    for attempt in (
        lambda: [head_of(data, 1).with_bound("B")],
        lambda: before_launch(find_launch(Place("k.cu", 1, 1), "k", documents, scope), ["S;"]),
    ):
        try:
            splices = attempt()
        except NoSafeEdit:
            continue
        assert all(each.start == each.end <= len(document.text) for each in splices)
