"""Finds and lists the GPUs that a number or an instruction in a message points to."""

from collections.abc import Callable, Sequence

from launchfit.explain.message import Message
from launchfit.report.phrases import FAMILIAR, familiar_products
from launchfit.targets import Target, known_targets

_MOST_NAMED = 8


def matching(message: Message, test: Callable[[Target], bool]) -> list[Target]:
    """Returns the targets with products that pass the test: only AMD's if the message is HIP's."""
    sold = (target for target in known_targets() if target.products)
    return [target for target in sold if test(target) and (target.vendor == "amd" or not message.on_amd)]


def listed(targets: Sequence[Target]) -> str:
    """Returns the targets as text, each with a familiar product. A long list keeps the best known."""
    shown = sorted(targets, key=_is_obscure)[:_MOST_NAMED]
    names = ", ".join(
        f"{target.name} ({familiar_products(target)[0]})" for target in targets if target in shown
    )
    return f"{names} and {len(targets) - len(shown)} more" if len(shown) < len(targets) else names


def _is_obscure(target: Target) -> bool:
    return {*target.products}.isdisjoint(FAMILIAR)


def likeliest(message: Message, candidates: Sequence[Target]) -> str | None:
    """Returns the GPU to reproduce the fault on: the message's own, or else the best known candidate."""
    if message.gpu:
        return message.gpu.name
    return min(candidates, key=_is_obscure).name if candidates else None
