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


LIBRARY = """\
typedef unsigned long size;
template <class T> struct box { T x; T get() const; operator long() const; };
template <class T> struct unused_box { T get() const; operator long() const; };
template <class T> T box<T>::get() const { return x; }
template <class T> box<T>::operator long() const { return 1; }
template <class T> T unused_box<T>::get() const { return 0; }
template <class T> unused_box<T>::operator long() const { return 0; }
template <class T> int operator+(box<T>, size) { return 2; }
template <class T> int operator+(box<T>, const unused_box<T>&) { return 0; }
template <class T, int N = 0, class = void> struct rank { enum { value = 0 }; };
template <class T> struct rank<unused_box<T>> { enum { value = 0 }; };
template <class T> struct rank<box<T>> { enum { value = 4 }; };
template <class T> struct always { typedef void type; };
template <class T> struct rank<T*, 0, typename always<T>::type> { enum { value = 8 }; };
struct N {};
template <int N> struct rank<char, N> { enum { value = 16 }; };
typedef struct tag { int x; } other_name;
inline int operator-(other_name) { return 32; }
template <class T> using renamed = box<T>;
template <class T> int operator*(renamed<T>) { return 64; }
template <class T> struct wrapper { wrapper(int) {} };
template <class T> int pick(wrapper<T>) { return 128; }
template <class T> int pick(...) { return 0; }
typedef void (*unused_callback)(size value);
"""
CALLER = """\
int main() {
  box<int> b{0};
  return b.get() + long(b) + (b + size()) + rank<box<int>>::value + rank<int*>::value + rank<char>::value
    + -tag() + *b + pick<int>(1);
}
"""


def test_what_serves_an_unnamed_class_is_left_out_and_all_else_is_picked_as_before(tmp_path):
    whole = f'# 1 "k.cu"\n# 1 "/usr/include/h.h" 1 3\n{LIBRARY}# 2 "k.cu" 2\n{CALLER}'.encode()
    text = shaken(Outline(whole, "/", ("/usr/",)), (), host_only=True)
    assert b"unused" not in text
    subprocess.run(["g++", "-w", "-x", "c++", "-", "-o", tmp_path / "a"], input=text, check=True)
    assert subprocess.run([tmp_path / "a"]).returncode == 255


STANDARD = "algorithm array chrono complex functional map memory optional sstream string tuple variant vector"


@pytest.mark.parametrize(
    "body",
    [
        'std::map<std::string, int> m{{"a", 1}}; for (auto& [key, value] : m) n += value + (key == "a");',
        "auto p = std::make_shared<int>(n); auto q = p; std::swap(p, q); n = *p + (p == q);",
        "std::ostringstream out; out << std::complex<float>(n) * 2.f << n; n = out.str().size();",
        "std::vector<bool> v(n); std::array<int, 2> a{n, 1}; std::sort(a.begin(), a.end()); n = a[v[0]];",
        "std::variant<int, float> v = n; std::optional<int> o; n = std::get<int>(v) + (o < 3);",
        "n = (std::chrono::seconds(2) * n + std::chrono::hours(1)).count() + (std::tie(n) < std::tie(n));",
    ],
)
def test_the_standard_library_is_called_as_before(body):
    def gcc(mode, text):
        command = ["g++", "-w", "-std=c++17", mode, "-x", "c++", "-", "-o", "-"]
        return subprocess.run(command, input=text, check=True, capture_output=True).stdout

    includes = "".join(f"#include <{name}>\n" for name in STANDARD.split())
    whole = gcc("-E", f'{includes}#line 1 "k.cu"\nint f(int n) {{ {body} return n; }}\n'.encode())
    used = shaken(Outline(whole, "/", ("/usr/",)), (), host_only=True)
    assert len(used) < 0.8 * len(whole)
    before, after = (set(re.findall(rb"\tcall\t(.*)", gcc("-S", each))) for each in (whole, used))
    # Without its `extern template`, a member is made here, and so calls more.
    assert before <= after


@pytest.mark.parametrize(
    ("use", "is_kept"),
    [
        ('const char* path = "src/cuda/k.cu";', False),
        ('asm("call cuda, twice");', True),
        ("cuda::twice(1);", True),
    ],
)
def test_a_namespace_that_only_a_path_names_is_left_out(use, is_kept):
    header = """namespace std { template <class T> struct tuple_size; }
        namespace cuda { using namespace std; inline int twice(int n) { return 2 * n; } }
        namespace cuda { struct pair {}; }
        namespace std { template <> struct tuple_size< ::cuda::pair> {}; }"""
    text = f'# 1 "/usr/h.h"\n{header}\n# 1 "k.cu"\nvoid f(int twice, int pair) {{ {use} }}\n'
    used = shaken(Outline(text.encode(), "/", ("/usr/",)), (), host_only=False)
    assert {part in used for part in (b"2 * n", b"using", b"::cuda::pair")} == {is_kept}
