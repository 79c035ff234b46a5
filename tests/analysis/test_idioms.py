"""Idioms of real launchers, with the range that each must get."""

import msgspec
import pytest
from analysis import oracle
from analysis.generator import HEADER, trial

from launchfit.analysis.models.prelude import layout_table
from launchfit.analysis.solve import budget
from launchfit.analysis.symbolic import loops
from launchfit.facts.site import highest

SEARCH = """int best = 0;
  for (int width = 8; width <= 128; width += 8) if (width <= n && n % width == 0) best = width;
  if (best == 0) return;
  LAUNCH(k, 1, best, 0);"""
CAPPED = "unsigned cap = 64, z = n; LAUNCH(k, 1, least<unsigned>(z, cap), 0);"


def blocks(folder, body, **options):
    includes = "".join(f"#include <{name}.h>\n" for name in ("getopt", "setjmp", "stdio", "stdlib"))
    head = f"{includes}{HEADER}KERNEL k() {{}}\n"
    text = f"{head}void run(int n, int m, char** words) {{ {body} }}\n{layout_table('cuda')}"
    (folder / "home.cpp").write_text(text)
    [site] = oracle.analyse([oracle.emit(folder, "home.cpp")], **options).sites
    return site.sizes["sm_90"]


@pytest.mark.parametrize(
    ("body", "low", "high"),
    [
        ("if (n < 0 || n > 64) return; if (m % n) return; LAUNCH(k, 1, n, 0);", 1, 64),
        (SEARCH, 1, 128),
        (CAPPED, 1, 64),
    ],
    ids=["a divisor is not zero", "a search of a short table", "an unsigned minimum"],
)
def test_the_block_has_this_range(tmp_path, body, low, high):
    spans = blocks(tmp_path, body).threads
    assert (min(span.low for span in spans), highest(spans)) == (low, high)


def test_a_divisor_needs_no_assumption(tmp_path):
    body = "if (n < 0 || n > 64) return; int rows = m / n; LAUNCH(k, 1, n, 0);"
    assert not blocks(tmp_path, body).assumptions
    assert blocks(tmp_path, body.replace("m / n", "m")).assumptions


def test_a_number_that_a_loop_takes_from_outside_is_still_a_count(tmp_path):
    body = """int rows = 4;
      for (int i = 1; i < n; i += 2) if (words[i][1] == 'r') rows = atoi(words[i + 1]);
      LAUNCH(k, (rows + 255) / 256, 256, 0);"""
    sizes = blocks(tmp_path, body)
    assert min(span.low for span in sizes.grid[0]) == 1 and "not-empty" in sizes.assumptions
    assert min(span.low for span in blocks(tmp_path, body, withdrawn=("not-empty",)).grid[0]) < 1
    assert min(span.low for span in blocks(tmp_path, body.replace("= atoi", "-= atoi")).grid[0]) < 1


def test_an_option_of_getopt_gets_a_limit(tmp_path):
    body = """int threads = 128, option;
      while ((option = getopt(n, words, "t:")) != -1) if (option == 't') threads = atoi(optarg);
      LAUNCH(k, 1, threads, 0);"""
    open_spans = [span for span in blocks(tmp_path, body).threads if span.may_exceed(1024)]
    assert open_spans and all(span.growth and span.reached > 1024 for span in open_spans)


def test_a_limit_shows_a_cast_that_everyday_values_do_not_survive(tmp_path):
    spans = blocks(tmp_path, "LAUNCH(k, 1, (unsigned short)n, 0);").threads
    names = {span.growth.input for span in spans if span.growth}
    assert names and all("short)n" in name for name in names)


@pytest.mark.parametrize(
    "change",
    [
        'printf("%2048d%n", 1, &t);',
        'char s[32]; int* p; sprintf(s, "%p", &t); sscanf(s, "%p", &p); *p = 2048;',
    ],
)
def test_what_printf_may_change_is_not_known(tmp_path, change):
    assert oracle.admits(blocks(tmp_path, f"int t = 64; {change} LAUNCH(k, 1, t, 0);").threads, 2048)


def test_nothing_is_proved_after_setjmp(tmp_path):
    body = """static jmp_buf back; volatile int t = 64;
      if (setjmp(back)) LAUNCH(k, 1, t, 0); else { t = 2048; longjmp(back, 1); }"""
    assert oracle.admits(blocks(tmp_path, body).threads, 2048)


def test_a_witness_is_found_through_a_product_of_inputs(tmp_path):
    body = "if (m < 3 || n % m) return; LAUNCH(k, 1, n / m * m, 0);"
    [reached] = {span.reached for span in blocks(tmp_path, body).threads if span.reached}
    assert reached > 1024


def test_a_product_of_counts_is_one_limit_though_a_check_tests_each(tmp_path):
    body = """long* ne = (long*)words; if (!(ne[1] == 1 || m == 4) || !(ne[2] == 1 || m == 4)) abort();
      LAUNCH(k, (ne[0] * ne[1] * ne[2] + 255) / 256, 256, 0);"""
    [span] = blocks(tmp_path, body).grid[0]
    assert span.reached >= 2**31 and span.growth.input.count("*") == 2


def test_a_count_divided_by_some_of_its_factors_is_not_zero(tmp_path):
    body = "long* ne = (long*)words; LAUNCH(k, ne[0] * ne[1] * ne[2] / (ne[%d] * ne[0]), 64, 0);"
    assert min(span.low for span in blocks(tmp_path, body % 2).grid[0]) == 1
    assert min(span.low for span in blocks(tmp_path, body % 3).grid[0]) == 0


def test_a_check_against_the_number_of_sms_is_no_range_that_the_code_supports(tmp_path):
    body = """int sms; cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0);
      int grid = 1536 * sms / n; if (grid <= 0) abort(); LAUNCH(k, grid, n, 0);"""
    assert {span.basis for span in blocks(tmp_path, body).threads} == {"run-time"}


def test_names_that_are_made_of_earlier_names_stay_short(tmp_path):
    body = "for (int i = 0; i < 20; ++i) n = mix(n * n + n); LAUNCH(k, 1, n, 0);"
    assert all(len(span.growth.input) < 1000 for span in blocks(tmp_path, body).threads if span.growth)


def test_a_size_beyond_64_bits_can_be_stored(tmp_path):
    body = "long* ne = (long*)words; if (ne[0] >= 1L << 62) LAUNCH(k, 1, 32, ne[0] * 4UL);"
    sizes = blocks(tmp_path, body)
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(sizes), type=type(sizes)) == sizes


def test_a_guard_on_the_wrapped_value_limits_the_value(tmp_path):
    body = """long* ne = (long*)words; unsigned z = (ne[0] * ne[1] + 63) / 64;
      if (z <= 65535) LAUNCH(k, dim3(1, 1, z), 64, 0);"""
    assert highest(blocks(tmp_path, body).grid[2]) == 65535


def test_a_spent_budget_leaves_a_size_wider_and_without_a_witness(tmp_path, monkeypatch):
    body = "if (n < 1 || n > 2000) return; LAUNCH(k, 1, n, 0);"
    assert [span.reached for span in blocks(tmp_path, body).threads] == [2000]
    monkeypatch.setattr(budget.Budget, "is_spent", True)
    [span] = blocks(tmp_path, body).threads
    assert span.reached is None and oracle.admits([span], 2000) and oracle.admits([span], 1)


@pytest.mark.parametrize("seed", [234, 412, 885, 966, 997, 1573, 2564, 3860, 4227, 7698, 21900])
def test_generated_programs_that_are_easy_to_get_wrong(tmp_path, runtime, seed):
    """Cases that z3 narrows, handlers that go on with other values, and proofs that need two assumptions."""
    counts, wrong = trial(tmp_path, range(seed, seed + 1), runtime, mode=seed // 50)
    assert wrong == [] and counts["programs"] == 1


@pytest.mark.parametrize("failing", [0, 513])
@pytest.mark.parametrize("arm", ["if (n == {0}) b = {1};", "if (n == {0}) {{ b = {1}; goto out; }}"])
def test_one_failing_constant_among_hundreds_has_its_witness(tmp_path, arm, failing):
    arms = "".join(arm.format(at, failing if at == 133 else at + 1) for at in range(200))
    sizes = blocks(tmp_path, f"int b = 32; {arms} out: LAUNCH(k, 1, b, 0);")
    spans = sizes.threads if failing else sizes.block[0]
    [span] = (each for each in spans if (each.low, each.high) == (failing, failing))
    assert (span.basis, span.witness) == ("constant", "n = 133")


def test_the_ways_through_nested_loops_do_not_multiply(tmp_path, monkeypatch):
    iterations, run = [], loops._run_iteration
    monkeypatch.setattr(loops, "_run_iteration", lambda *arguments: iterations.append(1) or run(*arguments))
    nest = "".join(f"for (int i{at} = 0; i{at} < n; ++i{at})" for at in range(14))
    [span] = blocks(tmp_path, f"{nest} LAUNCH(k, 1, 2048, 0);").threads
    assert (span.reached, span.unproved) == (2048, None)
    assert len(iterations) < 5 * 14**2


def test_a_null_operand_is_an_empty_input_but_may_still_pick_a_size(tmp_path):
    empty = blocks(tmp_path, "long w = words ? *(long*)words : 0; LAUNCH(k, 1, w < 256 ? w : 256, 0);")
    assert min(span.low for span in empty.block[0]) == 1 and "not-empty" in empty.assumptions
    wide = blocks(tmp_path, "LAUNCH(k, 1, words ? 1 + (*(long*)words & 255) : 2048, 0);")
    assert [span.witness for span in wide.threads if span.low == 2048] == ["words = null"]
