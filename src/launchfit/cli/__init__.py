"""The command line.

Each command is a module here with `configure(parser)` and `run(args) -> status`, imported only when it is
used. `options.py` has the shared options, and `deliver.py` writes a report. `probe.py` is `targets --probe`,
and `pytest_plugin.py` runs `dry-run` from pytest.
"""

import argparse
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from io import TextIOWrapper
from types import ModuleType

from launchfit import __version__
from launchfit.errors import LaunchfitError

COMMANDS = {
    "check": "find the launches that will fail, from source, with no GPU",
    "capture": "run a build, and write its compile_commands.json for `check -p`",
    "fix": "write the tightest launch bounds and other mends, and prove them by compiling",
    "tune": "time the legal bounds inside your own program, on a GPU, and keep the fastest",
    "inspect": "judge an environment, a wheel or a library: where it loads, and which kernels are at risk",
    "diff": "compare two binaries or saved reports, and fail on a regression",
    "record": "run a CUDA program and keep its kernel launches; explain those that fail",
    "replay": "judge a recording or a profiler's trace for other GPUs",
    "dry-run": "run a program as if on other GPUs, and judge its launches, with no GPU",
    "targets": "list the known GPUs and their limits",
    "occupancy": "judge one launch from its figures",
    "explain": "give the likely causes of a pasted error, or describe a rule",
    "doctor": "show the compilers that were found and how to get the rest",
    "cache": "show, trim or clear the results kept from earlier checks",
    "schema": "print the JSON Schema of reports",
    "completion": "print a completion script for bash, zsh or fish",
}

BAD_INPUT = 2
INTERRUPTED = 130
BROKEN_PIPE = 141


def main(argv: list[str] | None = None) -> int:
    """Runs one command and returns its exit status."""
    if isinstance(sys.stdout, TextIOWrapper) and sys.stdout.errors in ("strict", "surrogateescape"):
        # Names and source lines may hold what the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    words = _without_debug(sys.argv[1:] if argv is None else argv)
    try:
        with _stopping_cleanly():
            status = _dispatch(words)
        sys.stdout.flush()
    except LaunchfitError as error:
        from launchfit.report.escape import printable

        print(f"launchfit: error: {printable(str(error), lines=True)}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        with suppress(OSError):  # the terminal may be gone
            print("launchfit: interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes stdout again at exit, which would print a second error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except Exception as error:
        from launchfit.debug import describe_crash
        from launchfit.report.escape import printable

        print(f"launchfit: error: this is a bug: {printable(describe_crash(error))}", file=sys.stderr)
        return BAD_INPUT
    return status


def _without_debug(words: list[str]) -> list[str]:
    """Returns the words without `--debug`, which may stand before or after the command, and turns it on."""
    ours = words[: words.index("--")] if "--" in words else words
    if "--debug" not in ours:
        return words
    from launchfit.debug import turn_on

    turn_on()
    return [*(word for word in ours if word != "--debug"), *words[len(ours) :]]


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Turns the signals that end a job into `KeyboardInterrupt`.

    CI cancels a job with SIGTERM, and a closed terminal sends SIGHUP. Both must stop the compilers.
    """
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGQUIT") if hasattr(signal, name)]
    before = {}
    # Under nohup, SIGHUP is ignored, and must stay so.
    for number in (number for number in numbers if signal.getsignal(number) == signal.SIG_DFL):
        with suppress(ValueError):  # only the main thread may set a handler
            before[number] = signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _dispatch(words: list[str]) -> int:
    if not words or words[0] not in COMMANDS:
        parser, _ = overview()
        parser.parse_args(words)
        parser.print_help(sys.stderr)
        return BAD_INPUT
    name, *words = words
    command = command_module(name)
    parser = argparse.ArgumentParser(f"launchfit {name}", description=COMMANDS[name], allow_abbrev=False)
    command.configure(parser)
    # A command that sets a default for `rest` gets the words after `--` there, untouched.
    if "--" in words and parser.get_default("rest") is not None:
        split = words.index("--")
        parser.set_defaults(rest=words[split + 1 :])
        words = words[:split]
    status: int = command.run(parser.parse_intermixed_args(words))
    return status


def command_module(name: str) -> ModuleType:
    return import_module(f"launchfit.cli.{name.replace('-', '_')}")


def overview() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """Returns the top-level parser, and each command's parser without its options."""
    parser = argparse.ArgumentParser("launchfit", description="Will it launch on GPUs you don't own?")
    parser.add_argument("--version", action="version", version=f"launchfit {__version__}")
    parser.add_argument("--debug", action="store_true", help="log each tool's command, and whole tracebacks")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    return parser, {name: commands.add_parser(name, help=summary) for name, summary in COMMANDS.items()}
