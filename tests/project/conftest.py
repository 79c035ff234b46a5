import json
from types import SimpleNamespace

import pytest

from launchfit.cli import main
from launchfit.jobs import runner


@pytest.fixture
def compiled(monkeypatch):
    """The inputs of the steps that were not found in the cache."""
    inputs, make = [], runner.Runner.__init__

    def perform(step, data, folder):
        inputs.append(data)
        return runner.perform(step, data, folder)

    monkeypatch.setattr(runner.Runner, "__init__", lambda *arguments: make(*arguments, perform))
    return inputs


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty repository as the working folder."""
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def check(capsys):
    def run(*words):
        status = main(["check", "--format", "json", *map(str, words)])
        out, err = capsys.readouterr()
        report = json.loads(out) if out else {}
        found = [(each["rule"], each["file"], each["line"]) for each in report.get("findings", ())]
        return SimpleNamespace(status=status, report=report, found=found, err=err)

    return run
