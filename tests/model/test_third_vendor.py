"""A made-up vendor needs only a record of its own and a target. It inherits nothing from NVIDIA or AMD."""

import pytest
from msgspec.structs import replace

import launchfit
from launchfit.facts.build import DeviceCode, Usage
from launchfit.facts.kernel import Build, KernelFacts
from launchfit.facts.site import LaunchSite, exact_sizes
from launchfit.model.limits import block_refusals, blocks_by_smem, grid_refusals
from launchfit.model.vendor import LaunchModel, Vendor
from launchfit.model.vendors import VENDORS
from launchfit.model.verdict import Refusal
from launchfit.place import Place
from launchfit.rules.engine import judge_kernel


def refusals(kernel, launch, target):
    yield from block_refusals(kernel, launch, target)
    yield from grid_refusals(launch, target.max_grid_dims)
    if kernel.static_smem + launch.dynamic_smem > target.max_smem_per_block:
        yield Refusal("shared-memory", "too much local memory")


ACME = Vendor(
    name="acme",
    label="Acme",
    language="AcmeC",
    platform="Acme",
    architecture_prefixes=("ac_",),
    launch=LaunchModel(
        refusals=refusals,
        register_ceiling=lambda registers, warp_size, target: min(16_384 // max(registers, 1), 512),
        block_limits=lambda kernel, threads, smem, target: {
            "warps": target.max_threads_per_sm // threads,
            "shared-memory": blocks_by_smem(kernel.static_smem + smem, target),
        },
        most_resident=lambda threads, target: target.max_threads_per_sm // threads,
    ),
    build_flag=lambda target: f"--chip={target.name}",
)
CHIP = replace(
    launchfit.target("sm_80"),
    name="ac_1",
    base="ac_1",
    vendor="acme",
    products=(),
    max_threads_per_block=512,
    max_threads_per_sm=1024,
    max_grid_dims=(4096, 4096, 4096),
    default_smem_per_block=65_536,
    max_smem_per_block=65_536,
)
KERNEL = launchfit.Kernel(registers=64)


@pytest.fixture
def acme(monkeypatch):
    monkeypatch.setitem(VENDORS, ACME.name, ACME)


def test_an_unknown_vendor_is_not_taken_for_another():
    with pytest.raises(launchfit.LaunchfitError, match="unknown vendor 'acme'"):
        launchfit.judge(KERNEL, launchfit.Launch((32, 1, 1)), CHIP)


@pytest.mark.parametrize(
    ("launch", "broken"),
    [
        (launchfit.Launch((256, 1, 1), dynamic_smem=60_000), None),
        (launchfit.Launch((288, 1, 1)), "registers"),
        (launchfit.Launch((32, 1, 1), grid=(4097, 1, 1)), "grid-dims"),
        (launchfit.Launch((32, 1, 1), dynamic_smem=65_537), "shared-memory"),
    ],
)
def test_the_model_and_the_rules_judge_by_its_own_limits(acme, launch, broken):
    verdict = launchfit.judge(KERNEL, launch, CHIP)
    assert (verdict.broken, verdict.max_threads, verdict.runtime_says) == (broken, 256, None)

    build = Build(
        target=CHIP,
        code=DeviceCode(symbol="k"),
        usage=Usage(kernel=KERNEL, registers=64, stack=0, spill_bytes=0),
    )
    site = LaunchSite(kernel="k", place=Place("k.ac", 3), sizes={"ac_1": exact_sizes(launch)})
    judged = judge_kernel(
        KernelFacts(name="k", place=None, targets=[CHIP], builds={"ac_1": build}, sites=[site])
    )
    assert judged.launches[0].record.verdicts == {"ac_1": "fails" if broken else "safe"}
    assert [objection.rule for objection in judged.objections] == ([broken] if broken else [])
    assert "CUDA" not in repr([(found.notes, found.help) for found in judged.objections])
