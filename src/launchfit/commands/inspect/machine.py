"""Judges the input on the GPUs and the driver that are installed."""

from collections.abc import Sequence

from launchfit.commands.inspect.packages import judge_coverage
from launchfit.errors import LaunchfitError
from launchfit.evidence.binary.plan import LoadPlan, make_plan
from launchfit.evidence.run.machine import amd_gpus, nvidia_gpus
from launchfit.model.drivers import Driver, branch
from launchfit.model.loading import Gpu, host_of
from launchfit.results.inspection import LocalGpu
from launchfit.targets.known import known_target


def judge_machine(plans: Sequence[LoadPlan], notices: list[str]) -> tuple[LocalGpu, ...]:
    """Returns a verdict for each installed GPU.

    It makes no finding, so that the exit status is the same on every machine.
    """
    installed = amd_gpus()
    try:
        installed = nvidia_gpus() + installed
    except LaunchfitError as error:
        notices.append(f"this machine's GPU was not judged: {error}")
    judged = []
    for device in installed:
        if not (target := known_target(device.architecture)):
            notices.append(
                f"this machine's GPU was not judged: {device.architecture} is not a known target; "
                "see `launchfit targets --probe`"
            )
            continue
        gpu = Gpu(target.name, target, named=True, host=host_of(target, device.product))
        own = [make_plan(plan.library, plan.member, [gpu], device.driver) for plan in plans]
        verdicts = judge_coverage(own, [gpu], "")
        judged.append(
            LocalGpu(
                product=device.product,
                target=gpu.name,
                driver=Driver("{}.{}".format(*device.driver), branch(device.driver))
                if device.driver
                else None,
                coverage=verdicts.coverage[gpu.name],
                runs=verdicts.runs[gpu.name],
                advice="; ".join(verdicts.steps.get(gpu.name, ())) or None,
                packages=verdicts.packages,
            )
        )
    return tuple(judged)
