"""Loops are unrolled only where a figure is wanted, and the report is that of `--full` all the same."""

import pytest
from project.samples import write

KERNEL = """\
__global__ void __launch_bounds__(BOUND) k(float* x) {
  float sums[96];
  #pragma unroll
  for (int i = 0; i < 96; ++i) { sums[i] = x[i * 1024 + threadIdx.x]; EXTRA; }
  __syncthreads();
  #pragma unroll
  for (int i = 0; i < 96; ++i) x[i * 1024 + threadIdx.x] = sums[95 - i];
}
void run(float* x) { k<<<1, 128>>>(x); }
"""
REFUSED_BEFORE_SM_90 = 'asm volatile("griddepcontrol.wait;")'


@pytest.mark.parametrize(
    ("bound", "extra", "rules", "is_unrolled"),
    [
        (128, "", [], False),
        (1024, "", ["spills"], True),
        (128, REFUSED_BEFORE_SM_90, ["unsupported-instruction"], True),
    ],
    ids=["within its bound", "a loose bound", "a refused instruction"],
)
def test_it_gives_the_findings_of_a_full_compile(
    here, check, compiled, monkeypatch, bound, extra, rules, is_unrolled
):
    monkeypatch.setenv("LAUNCHFIT_CACHE", str(here / "cache"))
    write(here, {"k.cu": KERNEL.replace("BOUND", str(bound)).replace("EXTRA", extra)})
    plain = check("k.cu", "-t", "sm_80,sm_90")
    assert [rule for rule, *_ in plain.found] == rules
    assert any(b"#pragma unroll\n" in text and b"sums[i]" in text for text in compiled) == is_unrolled
    full = check("k.cu", "-t", "sm_80,sm_90", "--full")
    assert (plain.report["findings"], plain.report["launches"]) == (
        full.report["findings"],
        full.report["launches"],
    )


def test_dynamic_shared_memory_alone_needs_no_figures(here, check, compiled):
    body = KERNEL.replace("BOUND", "128").replace("EXTRA", "extern __shared__ float s[]; s[i] = s[i + 1]")
    opt_in = "cudaFuncSetAttribute(k, cudaFuncAttributeMaxDynamicSharedMemorySize, 90000);"
    write(here, {"k.cu": body.replace("k<<<1, 128>>>", f"{opt_in} k<<<1, 128, 90000>>>")})
    assert check("k.cu", "-t", "sm_80").report["summary"]["safe"] == 1
    assert not any(b"#pragma unroll\n" in text and b"sums[i]" in text for text in compiled)
