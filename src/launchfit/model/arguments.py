"""Validates the arguments of the launch model.

A size that no GPU accepts is valid, and gets a failing verdict. A value that is no size raises an error.
"""

import operator
from typing import Any

from msgspec.structs import replace

from launchfit.errors import LaunchfitError
from launchfit.model.kernel import Dim3, Kernel
from launchfit.model.launch import Launch
from launchfit.targets import Target


def checked_count(name: str, value: Any, least: int = 0) -> int:
    """Returns a count as a Python integer. The integers of NumPy and other libraries are accepted."""
    try:
        number = operator.index(value)
    except TypeError:
        raise LaunchfitError(f"{name} must be a whole number, not {value!r}") from None
    if number.bit_length() > 64:
        raise LaunchfitError(f"{name} must fit 64 bits")
    if isinstance(value, bool) or number < least:
        raise LaunchfitError(f"{name} must be a whole number from {least} up, not {value!r}")
    return number


def checked_target(target: object) -> Target:
    if not isinstance(target, Target):
        raise LaunchfitError(f"expected a Target, such as launchfit.target('sm_120'), not {target!r}")
    return target


def checked_kernel(kernel: object) -> Kernel:
    if not isinstance(kernel, Kernel):
        raise LaunchfitError(f"expected a Kernel, such as Kernel(registers=64), not {kernel!r}")
    return replace(
        kernel,
        registers=checked_count("registers", kernel.registers),
        static_smem=checked_count("static_smem", kernel.static_smem),
        barriers=checked_count("barriers", kernel.barriers),
        scalar_registers=checked_count("scalar_registers", kernel.scalar_registers),
        scratch=checked_count("scratch", kernel.scratch),
        launch_bound=_optional("launch_bound", kernel.launch_bound, least=1),
        max_cluster_size=_optional("max_cluster_size", kernel.max_cluster_size, least=1),
        wave_size=_optional("wave_size", kernel.wave_size, least=1),
        required_block=_optional_dims("required_block", kernel.required_block, least=1),
        required_cluster=_optional_dims("required_cluster", kernel.required_cluster, least=1),
    )


def checked_launch(launch: object) -> Launch:
    if not isinstance(launch, Launch):
        raise LaunchfitError(f"expected a Launch, such as Launch(block=(256, 1, 1)), not {launch!r}")
    return replace(
        launch,
        block=_dims("block", launch.block, least=0),
        grid=_dims("grid", launch.grid, least=0),
        dynamic_smem=checked_count("dynamic_smem", launch.dynamic_smem),
        smem_opt_in=_optional("smem_opt_in", launch.smem_opt_in, least=0),
        cluster=_optional_dims("cluster", launch.cluster, least=0),
        preferred_cluster=_optional_dims("preferred_cluster", launch.preferred_cluster, least=1),
        carve_out=_optional("carve_out", launch.carve_out, least=0),
    )


def _optional(name: str, value: object, least: int) -> int | None:
    return None if value is None else checked_count(name, value, least)


def _optional_dims(name: str, value: object, least: int) -> Dim3 | None:
    return None if value is None else _dims(name, value, least)


def _dims(name: str, value: object, least: int) -> Dim3:
    if not isinstance(value, tuple | list) or len(value) != 3:
        raise LaunchfitError(f"{name} must be three sizes, such as (256, 1, 1), not {value!r}")
    return (
        checked_count(name, value[0], least),
        checked_count(name, value[1], least),
        checked_count(name, value[2], least),
    )
