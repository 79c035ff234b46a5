"""Renders a report as one HTML page that loads nothing else."""

import base64
import gzip
import hashlib
from importlib.resources import files
from string import Template

import msgspec

from launchfit.report.html_data import page_data
from launchfit.results.report import Report

_LONGEST_PLAIN = 1 << 20
_SCRIPTS = ("elements", "model", "state", "answer", "map", "cards", "plot", "panel", "page")
"""The page's scripts, in order. Each may use the earlier ones as it loads."""


def render_html(report: Report) -> str:
    folder = files(__package__) / "page"
    page, style = ((folder / f"page.{kind}").read_text("utf-8") for kind in ("html", "css"))
    script = '"use strict";\n' + "\n".join((folder / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    loader, encoded = (folder / "load.js").read_text("utf-8"), msgspec.json.encode(page_data(report))
    # With no `<` in it, no text of the user's can end the element that holds the data.
    if len(encoded) > _LONGEST_PLAIN:
        kind, data = "application/gzip", base64.b64encode(gzip.compress(encoded, 6, mtime=0)).decode()
    else:
        kind, data = "application/json", encoded.decode().replace("<", "\\u003c")
    policy = f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(loader)} {_hash(script)}"
    return Template(page).substitute(
        policy=policy, style=style, loader=loader, script=script, kind=kind, data=data
    )


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
