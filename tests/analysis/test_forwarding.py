"""A function is skipped only if handing back an argument is all that it does."""

import pytest
from analysis import oracle

from launchfit.analysis.ir.forwarding import forwarding
from launchfit.analysis.ir.module import IrModule

HELPERS = """struct Pair { int first, second; };
  int calls;
  inline int* second_of(int*, int* p) { return p; }
"""


@pytest.mark.parametrize(
    ("body", "position"),
    [
        ("return p;", 0),
        ("return &pair->first;", 1),
        ("return second_of(p, &pair->first);", 1),
        ("int* q = p; q = &pair->first; return q;", 1),
        ("return &pair->second;", None),
        ("return *(int**)p;", None),
        ("++calls; return p;", None),
        ("*(Pair**)p = pair; return p;", None),
        ("return p ? p : &pair->first;", None),
        ("return f(p, pair);", None),
    ],
)
def test_which_argument_comes_back(tmp_path, body, position):
    (tmp_path / "f.cpp").write_text(f'{HELPERS}extern "C" int* f(int* p, Pair* pair) {{ {body} }}')
    found = forwarding(IrModule(oracle.emit(tmp_path, "f.cpp").decode()).functions["f"])
    assert (found and found.position) == position
