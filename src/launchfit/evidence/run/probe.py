"""Compares the GPUs at hand with the known targets."""

from typing import Any

from msgspec import Struct

from launchfit.evidence.run.driver import Device, Fact
from launchfit.targets.rows import plain_rows


class ProbeResult(Struct, frozen=True):
    device: Device
    like: str
    """The GPU's own architecture if that is known, or else the nearest earlier one."""
    differences: dict[str, tuple[Fact, Fact]]
    """Maps each fact that differs to the GPU's value and that of `like`."""

    @property
    def is_new(self) -> bool:
        return self.like != self.device.architecture

    def entry(self) -> dict[str, Any]:
        """Returns the GPU's entry for a target file."""
        device = self.device
        facts = {fact: value for fact, value in device.facts.items() if fact != "compute_capability"}
        copied = f"Facts that the driver does not report are those of {self.like}."
        return {
            "name": device.architecture,
            "like": self.like,
            "products": [device.name],
            **facts,
            "evidence": "hardware",
            "sources": ["cuDeviceGetAttribute"],
            "notes": [copied],
        }


def compare(device: Device) -> ProbeResult:
    rows = sorted(
        (row for row in plain_rows().values() if row["vendor"] == "nvidia"),
        key=lambda row: row["compute_capability"],
    )
    earlier = [row for row in rows if row["compute_capability"] <= device.facts["compute_capability"]]
    row = earlier[-1] if earlier else rows[0]
    differences = {
        fact: (value, row[fact])
        for fact, value in device.facts.items()
        if value != row[fact] and fact != "compute_capability"
    }
    return ProbeResult(device, row["name"], differences)
