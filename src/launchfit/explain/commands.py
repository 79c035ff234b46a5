"""The commands that find the line, filled in with what the message names."""

import shlex

from launchfit.explain.message import Message

Command = tuple[str, str]
"""A command line, and what it does."""


def inspect(message: Message, *words: str, gpu: str | None = None) -> Command:
    """Returns an `inspect` command. With no GPU named, that judges the machine's own."""
    where = message.site_packages or ("ENVIRONMENT" if message.is_python else "PROGRAM_OR_LIBRARY")
    what = "packages" if message.is_python else "libraries"
    return _line("inspect", where, *_target(message, gpu), *words), f"says which {what} load, and what to do"


def check(message: Message, gpu: str | None = None) -> Command:
    file = message.source_file
    inputs = (file,) if file and not file.endswith(".cuh") else ("-p", "BUILD_DIR")
    targets = _target(message, gpu) or (("-t", "amd") if message.on_amd else ())
    return _line("check", *inputs, *targets), "finds the line in the source, with no GPU"


def dry_run(message: Message, gpu: str | None = None) -> Command:
    targets = _target(message, gpu) or ("-t", "GPU")
    return _line("dry-run", *targets, "--", *_program(message)), "finds the line and its sizes, with no GPU"


def for_launch(message: Message, gpu: str | None = None) -> list[Command]:
    """Returns the commands that find a failed launch. `record` needs NVIDIA's profiling interface."""
    record = (
        _line("record", "-o", "run.jsonl", "--", *_program(message)),
        "names the failing launch, on the GPU",
    )
    commands = [] if message.on_amd else [record]
    if message.framework:
        return [dry_run(message, gpu), *commands]
    return [*commands, check(message, gpu)] if message.is_python else [check(message, gpu), *commands]


def _program(message: Message) -> tuple[str, ...]:
    if not message.is_python:
        return ("./PROGRAM",)
    return "python", message.own_frames[0][0] if message.own_frames else "SCRIPT.py"


def _target(message: Message, gpu: str | None) -> tuple[str, ...]:
    name = gpu or (message.gpu.name if message.gpu else None)
    return ("-t", name) if name else ()


def _line(*words: str) -> str:
    # A quoted tilde would not be expanded.
    quoted = ("~/" + shlex.quote(word[2:]) if word.startswith("~/") else shlex.quote(word) for word in words)
    return " ".join(("launchfit", *quoted))
