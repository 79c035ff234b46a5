"""Seeded host programs, and a trial of the analysis against what they do when they run.

A program has three files: one with its launches, one that may be read too, and one that never is.
The first two call each other.
"""

import re
from collections import Counter, defaultdict
from random import Random

from analysis import oracle

from launchfit.analysis.models.prelude import layout_table
from launchfit.analysis.symbolic.calls import KERNEL_SECTION
from launchfit.evidence.source.host.launches import Launches
from launchfit.rules.conditions import from_above

HEADER = f"""#include <cuda_runtime_api.h>
#define KERNEL __attribute__((section("{KERNEL_SECTION}"))) void
#define LAUNCH(k, grid, block, smem) (__cudaPushCallConfiguration(grid, block, smem, 0) ? (void)0 : k())
extern "C" unsigned __cudaPushCallConfiguration(dim3, dim3, size_t, void*);
extern "C" void abort() noexcept;
#define SET(k, attribute, value) cudaFuncSetAttribute((const void*)k, cudaFuncAttribute(attribute), value)
struct Pair {{ int x, y; int* p; }};
template <class T> static T least(T a, T b) {{ return a < b ? a : b; }}
int mix(int); void poke(int*, int); void poke_within(Pair*, int); void keep(int*); void poke_kept(int);
int* same(int*); void call(void (*)(void*, int), void*, int); void refuse(int); void call_kept(int);
void keep_callback(void (*)(int));
"""
LIBRARY = "".join(
    f"#include <{name}>\n" for name in ("functional", "map", "memory", "stdexcept", "string", "vector")
)
UNREAD = """static int* kept; static void (*callback)(int);
int mix(int v) { return (v * 7 + 3) & 4095; }
void poke(int* p, int v) { if (v & 1) *p = v; }
void poke_within(Pair* s, int v) { s->y += v & 7; if (s->p) *s->p = v; }
void keep(int* p) { kept = p; }
void poke_kept(int v) { if (kept) *kept = v; }
int* same(int* p) { return p; }
void call(void (*f)(void*, int), void* data, int v) { f(data, v); }
extern "C" void oracle_refuses();
void refuse(int v) { if (v % 3 == 0) { oracle_refuses(); throw v; } }
void keep_callback(void (*f)(int)) { callback = f; }
void call_kept(int v) { if (callback) callback(v); }
"""
_NUMBERS = (0, 1, 2, 3, 4, 7, 8, 16, 31, 32, 64, 100, 255, 256, 512, 1000, 1024, 2048, 65535, 70000, -1, -8)
_INPUTS = (*_NUMBERS, 5, 33, 1025, 1 << 20, 2**31 - 1, -(2**31), -70000)
_PLACES = ("t", "t", "v", "u", "w", "c", "s.x", "s.y", "*p", "g$", "shared$", "cell$()")
_RUNS = 10
_ARGUMENTS_OF_RUN = re.compile(r"([ab] = -?\d+(, )?)+")


class _Writer:
    def __init__(self, seed):
        self._random = Random(seed)
        self._pick = self._random.choice
        # A program uses few places, so that its statements bear on each other.
        self._places = ["t", *self._random.sample(_PLACES, 3)]
        self._counters = []
        self._kernels = 0
        self._uses_library = seed % 2 == 1

    def place(self):
        return f"row[{self.value(0)} & 3]" if self._random.random() < 0.08 else self._pick(self._places)

    def value(self, depth=2):
        if depth <= 0 or self._random.random() < 0.3:
            return str(
                self._pick(
                    (self._pick(_NUMBERS), self._pick("ab"), self._pick(self._places + self._counters))
                )
            )
        one, other, number = self.value(depth - 1), self.value(depth - 1), self._pick(_NUMBERS[2:-2])
        forms = (
            *(f"({one} {sign} {other})" for sign in "++-*&|^"),
            *(f"({one} {sign} {number})" for sign in "//%"),
            f"({one} {self._pick(('<<', '>>'))} {self._pick((1, 2, 5))})",
            f"({one} / (({other} & 7) + 1))",
            f"({one} {self._pick('/%')} {self._pick(self._places)})",
            f"least<int>({one}, {number})",
            f"least<unsigned>({one}, {other})",
            f"({self._pick(('int', 'unsigned', 'long', 'short', 'unsigned char'))})({one})",
            f"(int)__builtin_ceil((int)({one}) / {number}.0)",
            f"({self.test()} ? {one} : {other})",
            f"near$({one})",
            f"far$({one})",
            f"first$({one})",
            f"(int)((long)({one}) * {self._pick((128, 4096, 70000))})",
        )
        if self._uses_library and self._random.random() < 0.25:
            forms = (
                f"std::stoi(std::to_string({one}))",
                f'std::stoi({one} > {other} ? "{number}" : "{self._pick(_NUMBERS)}k")',
                f"(std::vector<long>{{{number}, (long)({one}), 8}}[{self._pick((0, 1))}])",
                f"std::function<int(int)>(near$)({one})",
                f"*std::make_unique<int>({one})",
                f"looked_up$({one})",
                f"(int)__builtin_ceil(__builtin_sqrt((double)(({one}) & 0xffffff)))",
                f"(int)__builtin_pow(2, __builtin_ceil(__builtin_log2((double)((({one}) & 4095) + 1))))",
                f"(int)(({one} & 0xffff) * 1.25)",
                f"__builtin_ctz({one} | 4096)",
                f"lowest_bit$({one})",
            )
        return self._pick(forms)

    def test(self):
        simple = f"{self.value(1)} {self._pick(('<', '<=', '>', '>=', '==', '!='))} {self.value(0)}"
        return (
            f"({simple} {self._pick(('&&', '||'))} {self.test()})"
            if self._random.random() < 0.2
            else f"({simple})"
        )

    def launch(self):
        sides = ["1", "1", "32", "1", "0"]
        for at in self._random.sample(range(5), self._pick((1, 1, 2))):
            sides[at] = self._pick((self._pick(self._places), self.value(), self.value(1)))
        self._kernels += 1
        kernel, setting = f"k$_{self._kernels}", ""
        if self._random.random() < 0.15:
            opt_in = self._pick((sides[4], 1024, 65536, 300000, self.value(1)))
            calls = (
                f"SET({kernel}, 8, {opt_in});",
                f"SET({kernel}, 11, 4); SET({kernel}, 12, 1); SET({kernel}, 13, 1);",
            )
            setting = f"if {self._pick(('(1)', self.test()))} {{ {self._pick((calls[0], *calls))} }} "
        return "{{ {}LAUNCH({}, dim3({}, {}), dim3({}, {}), {}); }}".format(setting, kernel, *sides)

    def block(self, depth):
        return " ".join(self.statement(depth) for _ in range(self._random.randint(1, 3)))

    def statement(self, depth):
        if depth > 0 and self._random.random() < 0.4:
            return self._compound(depth - 1)
        target, value, local = self.place(), self.value(), self._pick(("t", "v", "s.x", "g$", "row[1]"))
        forms = (
            *[f"{target} = {value};"] * 5,
            f"{target} {self._pick(('+=', '-=', '*='))} {self._pick(_NUMBERS)};",
            f"p = &{local};",
            f"s.p = &{local};",
            f"{{ Pair copy = s; copy.x = {value}; s = copy; }}",
            f"if {self.test()} {self._pick(('return', 'abort()', 'throw 1'))};",
            f"{{ int n = {value}; {target} = mix(n); }}",
            f"poke(&{local}, {value});",
            f"poke_within(&s, {value});",
            f"keep(&{local});",
            f"poke_kept({value});",
            f"p = same(&{local});",
            f"refuse({value});",
            f"far_set$(&{local}, {value});",
            f"set$({value});",
            f"keep_callback(set$); call_kept({value});",
            f"call([](void* data, int n) {{ *(int*)data = n; }}, &{local}, {value});",
            f"[&] {{ {target} = {value}; }}();",
            f"checked$(&{local}, {value});",
            f"inner$({value});",
            f"far_call$({value});",
            self.launch(),
        )
        if self._uses_library and self._random.random() < 0.25:
            caught = self._pick(("logic", "runtime"))
            forms = (
                f"std::function<void(int&)>([&](int& n) {{ n = {value}; }})({local});",
                f"{{ std::map<int, Counted$> made; made.try_emplace(1, {value}); }}",
                f"{{ std::vector<Counted$> made; made.emplace_back({value}); }}",
                f"{{ std::map<int, int*> places{{{{1, &{local}}}, {{2, &t}}}}; *places.at(1) = {value}; }}",
                f"{{ std::map<int, int> m{{{{32, 64}}}}; m[{self.value(0)}] = {value}; {target} = m[32]; }}",
                f"{{ auto x = std::make_shared<int>(2), y = x; *y = {value}; {target} = *x; }}",
                f"{{ size_t used = 0; std::stol(std::to_string({value}), &used); {target} = used; }}",
                f'{{ std::string text = "16"; if {self.test()} text += "0"; {target} = std::stoi(text); }}',
                f"try {{ typed$({value}); }} catch (std::{caught}_error&) {{ {target} = 3; }}",
                f"try {{ {target} = table$.at({value}); }} catch (std::exception&) {{ {target} = 2048; }}",
            )
        return self._pick(forms)

    def _compound(self, depth):
        kind, counter = self._random.randrange(8), f"i{len(self._counters)}"
        if kind < 2:
            return f"if {self.test()} {{ {self.block(depth)} }} else {{ {self.block(depth)} }}"
        if kind == 2:
            tried = f"{self.block(depth)} refuse({self.value(0)});"
            return f"try {{ {tried} }} catch (...) {{ {self.block(depth)} }}"
        if kind == 3:
            arms = f"case 1: {self.block(0)} case 32: {self.block(0)} break; default: {self.block(0)}"
            return f"switch ({self.value(1)}) {{ {arms} }}"
        if kind == 4:
            return f"{{ int n = 1; while (n < {self.value(0)} && n < 4096) n *= 2; {self.place()} = n; }}"
        if kind == 7:
            search = f"for (int j = 8; j <= 64 && {self.test()}; j += 8) if (j > {self.value(0)})"
            return f"{search} {self.place()} = j;"
        bound = self._pick((3, 80, f"({self._pick('ab')} & 127)"))
        self._counters.append(counter)
        body = self.block(min(depth, 1) if bound == 3 else 0)
        leave = f"if {self.test()} {self._pick(('break', 'continue'))};" if kind == 5 else ""
        self._counters.pop()
        head = f"int {counter} = 0; {counter} < {bound}; {counter} += {self._pick((1, 1, 3))}"
        return f"for ({head}) {{ {leave} {body} }}"

    def files(self):
        first, second, third = (self._pick(_NUMBERS) for _ in range(3))
        home = f"""KERNEL k$() {{}} KERNEL called$() {{}}
static int g$ = {first}; extern int shared$; int far$(int); void far_set$(int*, int);
void far_call$(int);
void launcher$(int rows, int n) {{ if (n != {second}) LAUNCH(called$, dim3(1, rows), n, 0); }}
static int& cell$() {{ static int value = {second}; return value; }}
static int first$(int n) {{ static const int kept = n; return kept; }}
static int near$(int n) {{ return n > {third} ? n / 2 : n + {first}; }}
static void set$(int n) {{ g$ = n; }}
static void checked$(int* p, int n) {{ *p = {third}; if (n > {second}) {{ *p = 7; throw n; }} }}
static void inner$(int n) {{ if (n > {first}) LAUNCH(k$, 1, n, 0); }}
extern "C" void run$(int a, int b) {{
  int t = {second}, v = a, row[4] = {{32, {third}, b, 1}}, *p = &v; unsigned u = b; long w = a; char c = 1;
  Pair s = {{{first}, 2, 0}};
  {self.block(2)} {self.block(2)}
  {self.launch()}
  keep(0);
}}
"""
        if self._uses_library:
            start = home.index('extern "C" void run$')
            home = f"""{home[:start]}
struct Counted$ {{ Counted$(int n) {{ g$ = n; }} ~Counted$() {{ ++cell$(); }} }};
static const std::map<int, int> table${{{{1, {first}}}, {{32, {second}}}, {{1024, {third}}}}};
static int looked_up$(int n) {{
  auto at = table$.lower_bound(n); return at == table$.end() ? 7 : at->second; }}
static int lowest_bit$(unsigned n) {{ return n & -n; }}
static void typed$(int n) {{ if (n > {first}) throw std::length_error("n"); }}
{home[start:]}"""
        # Each launch has a kernel of its own, by which the oracle knows it.
        home = (
            "".join(f"KERNEL {name}() {{}} " for name in dict.fromkeys(re.findall(r"k\$_\d+", home))) + home
        )
        other = f"""int shared$ = {third};
int far$(int n) {{ return n < {first} ? {second} : n % 1500; }}
void far_set$(int* p, int n) {{ if (n != {first}) *p = n; else shared$ = *p; }}
void launcher$(int, int);
void far_call$(int n) {{ if (n <= {third}) launcher$(n / 4, {first}); else launcher$(2, n & 2047); }}
"""
        return home, other


def trial(folder, seeds, runtime, mode=None):
    """Counts of what was tried, and each way in which the analysis was wrong.

    Which assumptions are allowed, and whether the second file is read, go round with the first seed,
    unless `mode` sets them.
    """
    programs = {seed: [text.replace("$", f"_{seed}") for text in _Writer(seed).files()] for seed in seeds}
    (folder / "home.cpp").write_text(
        LIBRARY + HEADER + "".join(each[0] for each in programs.values()) + layout_table("cuda")
    )
    (folder / "other.cpp").write_text("".join(each[1] for each in programs.values()))
    (folder / "unread.cpp").write_text(HEADER + UNREAD)
    modules = [oracle.emit(folder, name) for name in ("home.cpp", "other.cpp")]
    oracle.build(folder, modules[0], "other.cpp.ll", "unread.cpp", runtime)
    is_split, assumes = divmod((seeds[0] // len(seeds) if mode is None else mode) % 4, 2)
    code = oracle.analyse(
        modules[: 1 + is_split], withdrawn=() if assumes else ("not-empty", "no-overflow", "no-alias")
    )
    said = defaultdict(list, {f"k_{seed}()": [] for seed in seeds})
    for site in map(Launches(None, {0: code}, {}, {}).completed, code.sites):
        assert site.kernel, site.unread
        said[site.kernel] += site.sizes.values()
    counts = Counter(programs=len(seeds))
    wrong = [
        *_uncovered(folder, said, counts),
        *_false_witnesses(folder, said, counts),
        *_false_limits(folder, said, counts),
    ]
    return counts, [f"seed {seed}: {why}\n{programs[seed][0]}" for seed, why in dict(wrong).items()]


def _seed_of(kernel):
    return int(re.search(r"\d+", kernel)[0])


def _uncovered(folder, said, counts):
    """Every launch that happens must lie within sizes that were found, unless those name an assumption."""
    runs = [
        (f"run_{seed}", random.choice(_INPUTS), random.choice(_INPUTS), 3)
        for seed in dict.fromkeys(map(_seed_of, said))
        for random in [Random(seed)] * _RUNS
    ]
    failed = set()
    for seen in set(oracle.run(folder, runs)[0]):
        seed = _seed_of(seen.kernel)
        counts["launches"] += 1
        if (
            not any(
                (oracle.covers(sizes, seen) and oracle.foresees(sizes, seen)) or sizes.assumptions
                for sizes in said[seen.kernel]
            )
            and seed not in failed
        ):
            failed.add(seed)
            yield seed, f"{runs[seen.run]} makes {seen}, which is in none of {said[seen.kernel]}"


def _false_limits(folder, said, counts):
    """A size is within its ceiling at each limit on an argument, and a sure witness lies beyond the limit."""
    claims = []
    for kernel, every in said.items():
        for sizes in every if len(every) == 1 and "no-alias" not in every[0].assumptions else ():
            for at, size, ceiling in (
                (1, sizes.grid[1], 65535),
                (6, sizes.smem, 49152),
                (7, sizes.threads, 1024),
            ):
                limits = from_above(size, ceiling)
                if len(limits) == 1 and (limit := limits[0]).input in "ab" and not sizes.wraps:
                    sure = (
                        span
                        for span in size
                        if (span.reached or 0) > ceiling and not (span.dispatch or span.unproved)
                    )
                    witness = next(
                        (span.witness for span in sure if _ARGUMENTS_OF_RUN.fullmatch(span.witness)), ""
                    )
                    inputs = {name: int(value) for name, value in re.findall(r"([ab]) = (-?\d+)", witness)}
                    if witness and inputs.get(limit.input, 0) <= limit.most:
                        yield _seed_of(kernel), f"{kernel} {limit.text}, but fails with {witness}"
                    claims += [
                        (
                            kernel,
                            at,
                            ceiling,
                            {"a": 1, "b": 1, **inputs, limit.input: limit.most + step},
                            step,
                            sizes,
                        )
                        for step in (0, 1)
                    ]
    seen = oracle.run(
        folder, [(f"run_{_seed_of(each[0])}", each[3]["a"], each[3]["b"], 1) for each in claims]
    )[0]
    for each in seen:
        kernel, at, ceiling, inputs, is_beyond, sizes = claims[each.run]
        x, y, z = each.block
        value = (*each.grid, *each.block, each.smem, x * y * z)[at]
        # A size below its floor has wrapped, and is another limit's to prevent.
        if each.kernel == kernel and max(*each.grid, *each.block, each.smem) < 2**31:
            counts["failures one beyond a limit" if is_beyond else "limits"] += (
                value > ceiling or not is_beyond
            )
            if value > ceiling and not is_beyond and not (sizes.assumptions and min(inputs.values()) < 1):
                yield _seed_of(kernel), f"size {at} of {kernel} is {value} at its limit, with {inputs}"


def _false_witnesses(folder, said, counts):
    """Every value that is called reached, with no doubt, must come about on the inputs given for it."""
    claims = [
        (kernel, at, value, dict(re.findall(r"\b([ab]) = (-?\d+)", inputs)))
        for kernel, every in said.items()
        for sizes in every
        for at, size in enumerate((*sizes.grid, *sizes.block, sizes.smem, sizes.threads))
        for span in size
        for value, inputs in ((span.reached, span.witness), (span.reached_below, span.empty_witness))
        if value is not None and _ARGUMENTS_OF_RUN.fullmatch(inputs) and not (span.dispatch or span.unproved)
    ]
    seen, stopped, refused = oracle.run(
        folder,
        [(f"run_{_seed_of(kernel)}", at.get("a", 1), at.get("b", 1), 1) for kernel, _, _, at in claims],
    )
    values = [set() for _ in claims]
    for each in seen:
        x, y, z = each.block
        kernel, at, *_ = claims[each.run]
        if each.kernel == kernel:
            values[each.run].add((*each.grid, *each.block, each.smem, x * y * z)[at] % 2**32)
    for run, (kernel, at, value, inputs) in enumerate(claims):
        # A check that has no bearing on a size is taken to pass, so a run that one stops shows nothing.
        # Nor does one that unread code refused, unless a handler leads to this launch and to it alone.
        is_shared = kernel.count("_") == 1
        if run not in stopped and (run not in refused or (values[run] and not is_shared)):
            counts["witnesses"] += 1
            if value % 2**32 not in values[run]:
                yield (
                    _seed_of(kernel),
                    f"size {at} of {kernel} is never {value} with {inputs}, but {values[run]}",
                )
