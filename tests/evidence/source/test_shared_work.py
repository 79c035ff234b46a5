"""What one file's analysis leaves for the others changes no answer."""

import launchfit

FACTS = """#include <cuda_runtime.h>
#include "facts.h"
static Facts ask() {
  cudaDeviceProp properties;
  cudaGetDeviceProperties(&properties, 0);
  return {properties.warpSize * warps()};
}
const Facts& facts() { static Facts known = ask(); return known; }
__global__ void idle() {}
"""
HEADER = "struct Facts { int threads; };\nconst Facts& facts();\nint warps();\n"
USER = """#include "facts.h"
static __global__ void k(float* x) { x[0] = 1; }
void NAME(float* x, int rows, int heads) {
  if (rows % 7 != 3 || heads < 2) return;
  k<<<dim3(1, (rows + 15) / 16), facts().threads>>>(x);
}
"""


def check(folder, warps):
    files = {"facts.cu": FACTS, "a.cu": USER.replace("NAME", "a"), "b.cu": USER.replace("NAME", "b")}
    files |= {"facts.h": HEADER, "warps.cpp": f"int warps() {{ return {warps}; }}"}
    for name, text in files.items():
        (folder / name).write_text(text)
    return launchfit.check([folder / name for name in files if name != "facts.h"], ["sm_90"], jobs=1)


def test_the_first_file_and_a_later_one_get_the_same(tmp_path):
    first, later = check(tmp_path, 8).launches
    assert (first.threads.max, first.conditions) == (256, later.conditions)
    assert later.threads == first.threads
    assert first.conditions


def test_an_initialiser_is_run_again_when_what_it_calls_changes(tmp_path):
    assert [each.threads.max for each in check(tmp_path, 8).launches] == [256, 256]
    assert [each.verdicts["sm_90"] for each in check(tmp_path, 64).launches] == ["fails", "fails"]
