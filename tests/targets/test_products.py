"""A named product is judged with its own figures, or with none."""

import json

import pytest

import launchfit
from launchfit.targets.products import named_products
from launchfit.targets.rows import read_data

COOPERATIVE = """__global__ void k(float* x) { x[0] = 1; }
void run(float* x) { void* a[] = {&x}; cudaLaunchCooperativeKernel((void*)k, 100, 1024, a); }
void wide(float* x) {
  int sms; cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0);
  k<<<1, 8 * sms>>>(x);
}
"""


@pytest.mark.parametrize(
    ("name", "sms", "gigabytes"),
    [
        ("4090", 128, 24),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", 76, 16),
        ("RTX 4070 Ti SUPER", 66, 16),
        ("A10G", 80, 24),
        ("H200 NVL", 132, 141),
        ("NVIDIA H100 PCIe", 114, 80),
        ("NVIDIA H100 80GB HBM3", 132, 80),
        ("A100-SXM4-40GB", 108, 40),
        ("A100-PCIE-40GB", 108, 40),
        ("RTX 3080 10GB", 68, 10),
        ("DGX Spark", 48, 128),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", None, None),
        ("B100", None, None),
    ],
)
def test_a_name_gets_its_own_figures(name, sms, gigabytes):
    [[product]] = named_products([name]).values()
    assert (product.sms, product.memory) == (sms, gigabytes and gigabytes << 30)


def test_every_entry_of_the_table_is_found_by_its_name():
    table = json.loads(read_data("products.json"))
    for part in ("products", "boards"):
        for target, products in table[part].items():
            for name, (sms, gigabytes) in products.items():
                assert named_products([name])[target][0][1:] == (sms, gigabytes << 30), name


@pytest.mark.parametrize("names", ["rtx4060,sm_89", "ada,rtx4060", "8.9"])
def test_an_architecture_stands_for_all_its_products(names):
    assert named_products([names]) == {}


@pytest.mark.parametrize(
    ("names", "verdicts"),
    [
        ("rtx4060", ["fails", "safe"]),
        ("rtx4090", ["safe", "safe"]),
        ("l40", ["safe", "fails"]),
        ("rtx4060,rtx4090", ["fails", "safe"]),
        ("L2", ["unknown", "unknown"]),
    ],
)
def test_check_goes_by_the_named_products_sms(tmp_path_factory, names, verdicts):
    (file := tmp_path_factory.getbasetemp() / "cooperative.cu").write_text(COOPERATIVE)
    assert [each.verdicts["sm_89"] for each in launchfit.check([file], names).launches] == verdicts
