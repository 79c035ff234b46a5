"""A project's settings, from `launchfit.toml` or `[tool.launchfit]` in `pyproject.toml`."""

import os
import re
import tomllib
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from launchfit.errors import LaunchfitError
from launchfit.ownership import require_own
from launchfit.project.files import read_text

SETTINGS_FORMAT = 1

Level = Literal["error", "warning", "note", "off"]
FailOn = Literal["error", "warning", "unknown", "never"]
Positive = Annotated[int, Meta(ge=1, le=2**31)]
Text = Annotated[str, Meta(pattern=r"^[^\x00]+$")]

_LARGEST = 1 << 20
_RANGE = re.compile(r"(-?[0-9]{1,19})\.\.(-?[0-9]{1,19})")
_LISTS = ("files", "targets", "exclude")


class Keys(Struct, frozen=True, rename="kebab"):
    format: int = SETTINGS_FORMAT
    build: Text | None = None
    package: Text | None = None
    files: tuple[Text, ...] = ()
    exclude: tuple[Text, ...] = ()
    targets: tuple[Text, ...] = ()
    flags: tuple[Text, ...] = ()
    cuda_flags: tuple[Text, ...] = ()
    hip_flags: tuple[Text, ...] = ()
    blocks: dict[str, Positive] = {}
    inputs: dict[Text, Text] = {}
    """Maps an input's name to its range, as `LOW..HIGH`."""
    rules: dict[str, Level] = {}
    fail_on: FailOn | None = None
    baseline: Text | None = None
    time_limit: Positive | None = None


class Settings(Struct, frozen=True):
    keys: Keys = Keys()
    file: str = ""

    @property
    def folder(self) -> Path:
        """The folder that relative paths in the settings start from."""
        return Path(self.file).absolute().parent if self.file else Path.cwd()

    def path(self, name: str | None) -> str | None:
        return name and os.path.relpath(self.folder / name)

    def targets(self) -> list[str]:
        return [
            str(self.folder / name) if name.lower().endswith(".json") else name for name in self.keys.targets
        ]

    def files(self) -> list[str]:
        import glob

        names = []
        for pattern in self.keys.files:
            if not (found := glob.glob(pattern, root_dir=self.folder, recursive=True)):  # noqa: PTH207
                raise LaunchfitError(f"{self.file}: no file matches {pattern!r}")
            names += sorted(os.path.relpath(self.folder / name) for name in found)
        return names

    def excludes(self, file: str | None) -> bool:
        """Says whether an `exclude` pattern matches the file.

        As in `.gitignore`, a pattern with no slash inside it fits a name at any depth.
        """
        if not (file and self.keys.exclude):
            return False
        parts = Path(os.path.relpath(Path(file).resolve(), self.folder.resolve())).parts
        prefixes = ["/".join(parts[: end + 1]) for end in range(len(parts))]
        for pattern in (written.replace("\\", "/").rstrip("/") for written in self.keys.exclude):
            anchored = pattern.removeprefix("./").removeprefix("/")
            forms = {anchored, anchored.replace("**/", "")}
            if any(
                fnmatchcase(name, form) for name in (prefixes if "/" in pattern else parts) for form in forms
            ):
                return True
        return False


def find_settings(rules: Collection[str], named: str | None = None) -> Settings:
    """Reads the named settings file, or the nearest from the working folder up to its repository's root."""
    if named is not None:
        return _checked(named, _table(Path(named), required=True) or {}, rules)
    for folder in (Path.cwd(), *Path.cwd().parents):
        for path in (folder / "launchfit.toml", folder / "pyproject.toml"):
            if path.is_file() and (table := _table(path, required=False)) is not None:
                # Its flags can name programs to run.
                require_own(path, "name it with --config if you trust it, or pass --no-config")
                return _checked(os.path.relpath(path), table, rules)
        if (folder / ".git").exists():
            break
    return Settings()


def _table(path: Path, *, required: bool) -> Any:
    text, shared = read_text(path, _LARGEST), path.name == "pyproject.toml"
    if shared and not required and "launchfit" not in text.lower():
        return None
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise LaunchfitError(f"{path} is not valid TOML: {error}") from error
    tools = document["tool"] if isinstance(document.get("tool"), dict) else {}
    if near := [name for name in tools if name != "launchfit" and name.lower() == "launchfit"]:
        raise LaunchfitError(f"{path}: unknown table [tool.{near[0]}]; did you mean [tool.launchfit]?")
    if not shared and list(document) != ["tool"]:
        return document
    if "launchfit" not in tools and (required or not shared):
        raise LaunchfitError(f"{path} has no [tool.launchfit] table")
    return tools.get("launchfit")


def _checked(file: str, table: Any, rules: Collection[str]) -> Settings:
    if not isinstance(table, dict):
        raise LaunchfitError(f"{file}: tool.launchfit must be a table")
    if (version := table.get("format", SETTINGS_FORMAT)) != SETTINGS_FORMAT:
        raise LaunchfitError(f"{file} has format {version!r}, and this launchfit reads {SETTINGS_FORMAT}")
    _require_known(file, "key", table, [field.encode_name for field in msgspec.structs.fields(Keys)])
    table = dict(table)
    if isinstance(levels := table.get("rules"), dict):
        table["rules"] = {rule: str(level).lower() for rule, level in levels.items()}
        _require_known(file, "rule", levels, rules)
        _require_known(file, "level", table["rules"].values(), get_args(Level))
    if "fail-on" in table:
        table["fail-on"] = str(table["fail-on"]).lower()
        _require_known(file, "fail-on level", [table["fail-on"]], get_args(FailOn))
    table = {
        key: [value] if key in _LISTS and isinstance(value, str) else value for key, value in table.items()
    }
    try:
        keys = msgspec.convert(table, Keys)
        for name, text in keys.inputs.items():
            input_range(name, text)
    except (msgspec.ValidationError, LaunchfitError) as error:
        raise LaunchfitError(f"{file}: {str(error).replace('`$.', '`')}") from error
    return Settings(keys, file)


def input_range(name: str, text: str) -> tuple[int, int]:
    found = _RANGE.fullmatch(re.sub("[,_ ]", "", text))
    if not found or int(found[1]) > int(found[2]):
        raise LaunchfitError(f"the range of {name!r} must be LOW..HIGH, such as 1..4096, not {text!r}")
    return int(found[1]), int(found[2])


def _require_known(file: str, kind: str, names: Iterable[str], choices: Collection[str]) -> None:
    for name in (name for name in names if name not in choices):
        close = get_close_matches(name.lower(), choices, n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"the choices are {', '.join(choices)}"
        raise LaunchfitError(f"{file}: unknown {kind} {name!r}; {hint}")
