"""Each rule's page: its example breaks the rule, its fix mends that, and the docs hold the same text."""

import re
import runpy
from pathlib import Path

import pytest

import launchfit
from launchfit import rules
from launchfit.cli import main

ROOT = Path(__file__).parents[2]


def fixed(source, diff):
    before, after = (
        "".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] != left_out)
        for left_out in "+-"
    )
    assert source.count(before) == 1
    return source.replace(before, after)


@pytest.mark.parametrize(
    "name", [name for name, rule in rules.all_rules().items() if "launchfit check" in rule.page]
)
def test_the_example_has_just_this_fault_and_the_fix_has_none(name, tmp_path):
    (language, source), (_, diff) = re.findall(r"```(\w+)\n(.*?)```", rules.all_rules()[name].page, re.DOTALL)
    targets = re.match(r"// launchfit check -t (\S+)", source)[1]
    file = tmp_path / f"example.{'hip' if language == 'hip' else 'cu'}"

    def broken(text):
        file.write_text(text)
        report = launchfit.check([file], targets, jobs=1)
        assert report.problems == ()
        return {each.rule for each in report.findings if each.severity != "note" or each.rule == name}

    assert broken(source) == {name}
    assert broken(fixed(source, diff)) == set()


def test_the_docs_are_current():
    written = {path.name: path.read_text("utf-8") for path in (ROOT / "docs/rules").iterdir()}
    assert written == runpy.run_path(str(ROOT / "scripts/rule_pages.py"))["pages"](), "run `make docs`"


@pytest.mark.parametrize("typed", ["bound-dropped", "Bound_Dropped", "warning[bound-dropped]:"])
def test_explain_prints_the_page(typed, capsys):
    assert main(["explain", typed]) == 0
    assert capsys.readouterr().out == (ROOT / "docs/rules/bound-dropped.md").read_text("utf-8")


def test_explain_lists_the_rules_and_suggests_one(capsys):
    assert main(["explain"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == list(rules.all_rules())
    assert main(["explain", "regsters"]) == 2
    assert "did you mean registers?" in capsys.readouterr().err
