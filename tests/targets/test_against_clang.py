"""clang's assembler checks the AMD features."""

import re

import pytest
from targets.toolkit import NEWER_THAN_CLANG, name_of, run

from launchfit.evidence.compilers.clang import find_clang
from launchfit.targets import known_features, known_targets

AMD = [gpu for gpu in known_targets() if gpu.vendor == "amd" and gpu.name not in NEWER_THAN_CLANG]
MNEMONICS = {
    "dot4": "v_dot4_u32_u8",
    "mfma": "v_mfma_f32_16x16x4f32 v_mfma_f32_32x32x2f32 v_mfma_f32_16x16x16f16 v_mfma_f32_32x32x8f16",
    "mfma-cdna1": "v_mfma_i32_16x16x16i8 v_mfma_i32_32x32x8i8 v_mfma_f32_16x16x8bf16",
    "mfma-cdna2": "v_mfma_f64_16x16x4f64 v_mfma_f32_16x16x16bf16_1k v_mfma_f32_32x32x8bf16_1k",
    "mfma-cdna3": """v_mfma_i32_16x16x32_i8 v_mfma_i32_32x32x16_i8 v_mfma_f32_16x16x32_fp8_fp8
        v_mfma_f32_32x32x16_bf8_bf8""",
    "mfma-xf32": "v_mfma_f32_16x16x8_xf32 v_mfma_f32_32x32x4_xf32",
    "mfma-cdna4": """v_mfma_f32_16x16x32_f16 v_mfma_f32_32x32x16_bf16 v_mfma_i32_16x16x64_i8
        v_mfma_i32_32x32x32_i8 v_mfma_f32_16x16x128_f8f6f4 v_mfma_f32_32x32x64_f8f6f4""",
    "wmma-rdna3": """v_wmma_f32_16x16x16_f16 v_wmma_f16_16x16x16_f16 v_wmma_f32_16x16x16_bf16
        v_wmma_bf16_16x16x16_bf16 v_wmma_i32_16x16x16_iu8""",
    "wmma-rdna4": "v_wmma_f32_16x16x16_fp8_fp8 v_wmma_f32_16x16x16_bf8_bf8",
    "wmma-gfx1250": """v_wmma_f32_16x16x4_f32 v_wmma_f16_16x16x32_f16 v_wmma_bf16_16x16x32_bf16
        v_wmma_i32_16x16x64_iu8 v_wmma_f32_16x16x64_fp8_fp8 v_wmma_f16_16x16x128_bf8_bf8""",
}
PROBES = [(name, mnemonic) for name, mnemonics in MNEMONICS.items() for mnemonic in mnemonics.split()]


@pytest.mark.parametrize("gpu", AMD, ids=name_of)
def test_clang_knows_just_the_instructions_that_a_target_has(gpu, tmp_path):
    command = f"{find_clang().path} -x assembler - --target=amdgcn-amd-amdhsa -mcpu={gpu.name} -c -o".split()
    errors = run(*command, tmp_path / "out.o", stdin="".join(f"{text}\n" for _, text in PROBES)).stderr
    # Only an instruction that the target has gets as far as its missing operands.
    known = {PROBES[int(line) - 1] for line in re.findall(r":(\d+):\d+: error: too few operands", errors)}
    if gpu.family == "GFX12.5":
        # LLVM 22 assembles RDNA's shapes for it, but does not compile them.
        known = {(name, text) for name, text in known if not name.startswith("wmma-rdna")}
    assert errors.count(": error: ") == len(PROBES)
    assert known == {(name, text) for name, text in PROBES if name in gpu.features}


def test_each_amd_feature_has_mnemonics_that_match_its_pattern_alone():
    assert {name for gpu in AMD for name in gpu.features} == MNEMONICS.keys()
    for name, mnemonic in PROBES:
        assert [f.name for f in known_features() if re.fullmatch(f.pattern, mnemonic)] == [name]
