"""A stub whose launcher is called from another file."""

import pytest

import launchfit
from launchfit.commands.check.plan import Inputs
from launchfit.commands.check.request import CheckRequest
from launchfit.commands.check.run import run_check
from launchfit.commands.check.sources import gather_sources

STUB = """
__global__ void newest(int* p) {
#if __CUDA_ARCH__ >= 1200
  *p = 1;
#else
  __trap();
#endif
}
void launch_gpu(int* p) { newest<<<1, 32>>>(p); }
"""
DECLARED = """#include <cuda_runtime_api.h>
void launch_gpu(int* p); int unread();
static int major() { int n; cudaDeviceGetAttribute(&n, cudaDevAttrComputeCapabilityMajor, 0); return n; }
"""
BY_GPU = "void a(int* p) { if (major() >= 12) launch_gpu(p); }\n"
BY_UNREAD = "void b(int* p) { if (unread()) launch_gpu(p); }\n"
BY_INPUT = "void c(int* p, int n) { if (n > 3) launch_gpu(p); }\n"


@pytest.mark.parametrize(
    ("caller", "severities", "outcome"),
    [
        (BY_GPU, [], "safe"),
        (BY_UNREAD, ["note"], "unknown"),
        (BY_GPU + BY_UNREAD + BY_INPUT, ["warning"], "fails"),
        ("", ["warning"], "fails"),
    ],
    ids=["by GPU", "by unread code", "by input too", "no caller"],
)
def test_it_fails_only_if_some_caller_can_get_there_on_that_gpu(tmp_path, caller, severities, outcome):
    (tmp_path / "stub.cu").write_text(STUB)
    (tmp_path / "caller.cpp").write_text(DECLARED + caller)
    report = launchfit.check([tmp_path / "stub.cu", tmp_path / "caller.cpp"], ["sm_90", "sm_120"])
    assert report.problems == ()
    assert [(each.rule, each.severity) for each in report.findings] == [("trap", each) for each in severities]
    assert [each.verdicts for each in report.launches] == [{"sm_90": outcome, "sm_120": "safe"}]


def test_a_file_whose_launcher_a_common_caller_also_calls_is_not_read(tmp_path):
    for name in "ab":
        text = f"__global__ void k_{name}() {{}}\nvoid {name}(int n) {{ k_{name}<<<1, n>>>(); }}\n"
        (tmp_path / f"{name}.cu").write_text(text)
    (tmp_path / "both.cpp").write_text("void a(int); void b(int);\nvoid both() { b(32); a(2048); }\n")
    sources = gather_sources([str(each) for each in sorted(tmp_path.iterdir())], None, ())
    checked = run_check(
        CheckRequest(Inputs(sources=sources.found, host_files=sources.host, targets=["sm_90"]))
    )
    assert [each.host.consulted for each in checked.compilations] == [(str(tmp_path / "both.cpp"),)] * 2
    assert [each.verdicts["sm_90"] for each in checked.report.launches] == ["fails", "safe"]


def test_a_call_that_is_cut_short_costs_only_the_launches_behind_it(tmp_path):
    (tmp_path / "k.cu").write_text(
        """__global__ void near() {} __global__ void deep() {}
        void launch_near(int n) { near<<<1, n>>>(); }
        void launch_deep(int n) { deep<<<1, n>>>(); }"""
    )
    (tmp_path / "main.cpp").write_text(
        """void launch_near(int); void launch_deep(int);
        static void doubling(int n) { launch_deep(n); if (n < 2048) doubling(n * 2); }
        int main() { launch_near(256); doubling(32); }"""
    )
    report = launchfit.check([tmp_path / "k.cu", tmp_path / "main.cpp"], ["sm_90"])
    verdicts = {each.kernel: each.verdicts["sm_90"] for each in report.launches}
    assert verdicts == {"near()": "safe", "deep()": "unknown"}


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        ("launch(2048); exit(0);", "fails"),
        ("launch(64); exit(0);", "safe"),
        ("launch(64); if (argc > 1) { pass_on(2048); exit(0); }", "not safe"),
        ("launch(64); try { refuse(); } catch (...) { launch(2048); }", "not safe"),
        ("launch(64); try { refuse(); } catch (...) { pass_on(2048); }", "not safe"),
    ],
)
def test_a_call_on_the_way_to_an_exit_or_in_a_handler_counts(tmp_path, body, verdict):
    files = {
        "k.cu": "__global__ void k() {}\nvoid launch(int n) { k<<<1, n>>>(); }\n",
        "between.cpp": "void launch(int);\nvoid pass_on(int n) { launch(n); }\n",
        "main.cpp": "#include <cstdlib>\nvoid launch(int), pass_on(int), refuse();\n"
        f"int main(int argc, char**) {{ {body} }}\n",
    }
    if "pass_on" not in body:
        del files["between.cpp"]
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    [launch] = launchfit.check([tmp_path / name for name in files], ["sm_90"]).launches
    assert launch.verdicts["sm_90"] in (("fails", "unknown") if verdict == "not safe" else (verdict,))


def test_a_choice_by_gpu_is_followed_down_through_private_functions(tmp_path):
    (tmp_path / "k.cu").write_text(
        """template <int ROWS> __global__ void k(float* x) { if (ROWS == 64) __trap(); x[0] = 1; }
        template <int ROWS> void launch(float* x, int n) { k<ROWS><<<n, 32>>>(x); }
        template void launch<32>(float*, int);
        template void launch<64>(float*, int);"""
    )
    (tmp_path / "pick.cu").write_text(
        """template <int ROWS> void launch(float*, int);
        template <int ROWS> static void by_count(float* x, int n) { launch<ROWS>(x, n < 8 ? n : 8); }
        static void by_rows(float* x, int rows, int n) {
          rows == 64 ? by_count<64>(x, n) : by_count<32>(x, n);
        }
        void run(float* x, int n) {
          int major;
          cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0);
          by_rows(x, major == 12 ? 64 : 32, n);
        }"""
    )
    report = launchfit.check([tmp_path / "k.cu", tmp_path / "pick.cu"], ["sm_90", "sm_120"])
    [stub] = (each for each in report.launches if "64" in each.kernel)
    assert stub.verdicts == {"sm_90": "safe", "sm_120": "unknown"}


def test_a_caller_in_c_that_uses_atomics_is_read(tmp_path):
    (tmp_path / "k.cu").write_text('__global__ void k() {}\nextern "C" void run(int n) { k<<<1, n>>>(); }')
    (tmp_path / "caller.c").write_text(
        "#include <stdatomic.h>\nstatic atomic_int calls;\nvoid run(int);\n"
        "void go(void) { atomic_fetch_add(&calls, 1); run(2048); }"
    )
    report = launchfit.check([tmp_path / "k.cu", tmp_path / "caller.c"], ["sm_90"])
    assert report.problems == ()
    assert [(each.rule, each.severity) for each in report.findings] == [("block-dims", "error")]
