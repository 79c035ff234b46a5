"""A file that another user controls runs nothing."""

import os

import pytest
from project.samples import TOO_WIDE, write

from launchfit.cli import main

STRANGER = 54321


def give_away(path, monkeypatch):
    """Only root may change an owner, so any other user becomes someone else."""
    if os.geteuid() == 0:
        os.lchown(path, STRANGER, STRANGER)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: STRANGER)


def open_up(path, monkeypatch):
    path.chmod(0o777)


@pytest.mark.parametrize(("expose", "why"), [(give_away, "owns it"), (open_up, "can write it")])
@pytest.mark.parametrize(("name", "text"), [("launchfit.toml", ""), ("pyproject.toml", "[tool.launchfit]\n")])
def test_settings_that_were_only_found_are_refused(here, check, monkeypatch, name, text, expose, why):
    write(here, {name: f'{text}fail-on = "never"\n', "sub/k.cu": TOO_WIDE})
    expose(here / name, monkeypatch)
    monkeypatch.chdir("sub")
    done = check("k.cu", "-t", "sm_90")
    assert done.status == 2 and why in done.err and "--config" in done.err


def test_settings_that_are_named_are_trusted(here, check):
    write(here, {"launchfit.toml": 'fail-on = "never"\n', "k.cu": TOO_WIDE})
    (here / "launchfit.toml").chmod(0o666)
    assert check("k.cu", "-t", "sm_90", "--config", "launchfit.toml").status == 0


@pytest.mark.parametrize("expose", [give_away, open_up])
@pytest.mark.parametrize("pattern", ["cache", "cache/recorder/*", "cache/recorder/*/*.so"])
def test_a_cached_library_is_not_loaded(here, monkeypatch, capsys, expose, pattern):
    monkeypatch.setenv("LAUNCHFIT_CACHE", str(here / "cache"))
    main(["capture", "--", "true"])
    expose(next(here.glob(pattern)), monkeypatch)
    assert main(["capture", "--", "touch", "ran"]) == 2
    assert "is refused" in capsys.readouterr().err and not (here / "ran").exists()


def test_a_cache_that_launchfit_makes_is_accepted_under_any_umask(here, check, monkeypatch):
    monkeypatch.setenv("LAUNCHFIT_CACHE", str(here / "cache"))
    before = os.umask(0)
    try:
        main(["capture", "--", "touch", "ran"])
    finally:
        os.umask(before)
    assert (here / "ran").exists()
