"""`launchfit completion`: a script with which a shell completes commands, options and targets."""

import argparse

from launchfit.cli import command_module, options, overview

_PATHS = {"FILE", "PATH", "RUN", "RECORDING", "OLD", "NEW", "BUILD_DIR"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"), type=str.lower)


def run(args: argparse.Namespace) -> int:
    import shtab

    from launchfit import rules
    from launchfit.targets import known_targets

    groups = (name.lower() for target in known_targets() for name in (target.vendor, target.family))
    names = [target.name + suffix for target in known_targets() for suffix in ("", *target.variants)]
    words = {"NAME": [*names, *dict.fromkeys(groups)], "RULE": list(rules.all_rules())}
    parser, commands = overview()
    for name, command in commands.items():
        command_module(name).configure(command)
        for action in command._actions:
            if action.metavar in _PATHS:
                vars(action)["complete"] = shtab.FILE
            elif isinstance(action.metavar, str) and action.metavar in words:
                action.choices = words[action.metavar]
    options.emit(shtab.complete(parser, args.shell) + "\n", None)
    return 0
