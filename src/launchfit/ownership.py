"""Refuses files that another user controls, where they could make launchfit run a program."""

import os
import stat
import sys
from pathlib import Path

from launchfit.errors import LaunchfitError


def require_own(path: Path, cure: str) -> None:
    """A link must be the user's too, and so must what it leads to. What root owns is trusted."""
    if sys.platform == "win32":
        return
    # As for git, the files of the user who ran sudo are root's own.
    trusted = {0, os.geteuid(), *(_sudo_user() if os.geteuid() == 0 else ())}
    link, real = path.lstat(), path.stat()
    if stranger := next((each.st_uid for each in (link, real) if each.st_uid not in trusted), None):
        raise LaunchfitError(f"{path} is refused, since another user (uid {stranger}) owns it; {cure}")
    if real.st_mode & stat.S_IWOTH or (real.st_mode & stat.S_IWGRP and not _is_private_group(real)):
        raise LaunchfitError(f"{path} is refused, since other users can write it; run chmod go-w, or {cure}")


def _sudo_user() -> tuple[int, ...]:
    text = os.environ.get("SUDO_UID", "")
    return (int(text),) if text.isdecimal() else ()


def _is_private_group(status: os.stat_result) -> bool:
    """Many systems give each user a group of their own, and make new files writable by it."""
    import grp
    import pwd

    try:
        owner, group = pwd.getpwuid(status.st_uid), grp.getgrgid(status.st_gid)
    except KeyError:
        return status.st_uid == status.st_gid  # a container's user may have no name
    return group.gr_name == owner.pw_name and set(group.gr_mem) <= {owner.pw_name}
