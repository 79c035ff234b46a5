"""Leaving unused declarations out changes neither a line's number nor the code that nvcc makes."""

import re
import subprocess
from pathlib import Path

import pytest
from project.samples import nvcc

from launchfit.commands.check.plan import Inputs, plan
from launchfit.commands.check.sources import Source
from launchfit.cpp.outline import Outline
from launchfit.cpp.shake import shaken
from launchfit.evidence.compilers import cudafe
from launchfit.facts.provenance import Remarks
from launchfit.jobs.runner import Resources
from launchfit.jobs.session import open_runner

HEADER = """\
typedef struct { int unused_member; } unused_record;
typedef struct { int x; } point;
enum { unused_constant }; enum { width = 4 };
#pragma pack(push, 1)
struct unused_class { unused_class() : a{1}, b{2} {} int a, b; };
#pragma pack(pop)
template <class T> struct traits { enum { size = 1 }; };
template <> struct traits<point> { enum { size = 2 }; };
inline int pick(long) { return 1; }
inline int pick(int) { return 2; }
inline point operator+(point a, point b) { return {a.x + b.x}; }
inline int operator-(unused_class, int) { return 0; }
namespace elsewhere { inline int pick(char) { return sizeof(unused_record); } }
inline int on_device() { return 3; }
"""
USER = """\
__attribute__((global)) void kernel(int* p) {
  *p = on_device();
}
int main() { point p{width}; return (p + p).x * 10 + pick(1) * traits<point>::size; }
"""
TEXT = f'# 1 "k.cu"\n# 1 "/usr/include/h.h" 1 3\n{HEADER}# 2 "k.cu" 2\n{USER}'.encode()


@pytest.mark.parametrize("host_only", [False, True])
def test_the_program_is_the_same_without_what_it_does_not_use(host_only, tmp_path):
    text = shaken(Outline(TEXT, "/", ("/usr/",)), (), host_only=host_only)
    assert b"unused" not in text
    assert (b"on_device" not in text) == host_only
    assert text.count(b"\n") == TEXT.count(b"\n")
    assert re.findall(rb"#.*", text) == re.findall(rb"#.*", TEXT)
    subprocess.run(["g++", "-w", "-x", "c++", "-", "-o", tmp_path / "a"], input=text, check=True)
    assert subprocess.run([tmp_path / "a"]).returncode == 84


def test_a_cut_across_headers_keeps_the_place_of_what_follows():
    headers = "".join(f'# 1 "/usr/include/{n}.h" 1 3\nint unused_{n};\n' for n in range(3))
    text = f'# 1 "k.cu"\n# 1 "/usr/include/h.h" 1 3\nnamespace n {{ struct unused {{\n{headers}}}; }}\n'
    text += '# 7 "k.cu" 2\nint main() {}\n'
    before = Outline(text.encode(), "/", ("/usr/",))
    after = Outline(shaken(before, (), host_only=True), "/", ("/usr/",))
    assert "unused" not in after.text
    assert after.place(after.text.index("main")) == before.place(before.text.index("main"))


OWN = """\
int count;
struct Counter { Counter(int n) { count += n; } };
int unused_prototype(const char* text, int n);
static int unused_static() { return 1; }
inline int unused_inline() { return unused_static(); }
static const __attribute__((device)) int unused_table[2] = {1, 2};
const int two = 2;
static Counter variable(two * two);
static Counter after_a_cast((int)8.5);
__attribute__((constructor)) static void at_start() { count += 16; }
static int initialised = count += 32;
template <class T> int made(T) { return 0; }
template int made(int);
int exported() { return 0; }
int main() { return count; }
"""


def test_only_the_users_functions_that_make_no_code_are_left_out(tmp_path):
    text = shaken(Outline(f'# 1 "k.cu"\n{OWN}'.encode(), "/", ("/usr/",)), (), host_only=True)
    kept = [line for line in OWN.splitlines() if "unused" not in line]
    assert [line.strip() for line in text.decode().splitlines()[1:] if line.strip()] == kept
    subprocess.run(["g++", "-w", "-x", "c++", "-", "-o", tmp_path / "a"], input=text, check=True)
    assert subprocess.run([tmp_path / "a"]).returncode == 60


@pytest.mark.parametrize("name", ["tile_transform.cu", "row_exchange.cu", "pair_add_fallback.cu"])
def test_nvcc_makes_the_same_ptx(name):
    source = Source(name, str(Path(__file__).parents[1] / "cases"), (), str(nvcc()))
    with open_runner(Resources(1)) as runner:
        [unit] = plan(Inputs(sources=[source], targets=["sm_90"]), runner, Remarks())
        recipe = unit.recipe(unit.targets[0])
        whole = unit.preprocess(recipe.expand).text
        used = runner.rewrite(cudafe.device_part, whole, unit.folder, unit.system)
        made = [
            runner.store.load(runner.make(recipe.emit, text, unit.folder).output) for text in (whole, used)
        ]
        assert len(runner.store.load(used)) < 0.7 * len(runner.store.load(whole))
    assert made[0][made[0].index(b".entry") :] == made[1][made[1].index(b".entry") :]
