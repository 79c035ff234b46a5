"""Renders results as JSON."""

import msgspec


def render_json(result: object) -> str:
    return msgspec.json.format(msgspec.json.encode(result), indent=2).decode() + "\n"
