"""Refuses files that another user controls, where they could make launchfit run a program."""

import os
import stat
import sys
from pathlib import Path

from launchfit.errors import LaunchfitError


def require_own(path: Path, cure: str) -> None:
    """Raises unless the user or root owns the path, and no other user can write it.

    A symbolic link and its target are both checked. `cure` is the advice that ends the message.
    """
    if sys.platform == "win32":
        return
    # As in git, root also trusts the files of the user who ran sudo.
    trusted = {0, os.geteuid(), *(_sudo_user() if os.geteuid() == 0 else ())}
    link, real = path.lstat(), path.stat()
    if stranger := next((status.st_uid for status in (link, real) if status.st_uid not in trusted), None):
        raise LaunchfitError(f"{path} is refused, since another user (uid {stranger}) owns it; {cure}")
    if real.st_mode & stat.S_IWOTH or (real.st_mode & stat.S_IWGRP and not _is_private_group(real)):
        raise LaunchfitError(f"{path} is refused, since other users can write it; run chmod go-w, or {cure}")


def _sudo_user() -> tuple[int, ...]:
    text = os.environ.get("SUDO_UID", "")
    return (int(text),) if text.isdecimal() else ()


def _is_private_group(status: os.stat_result) -> bool:
    """Says whether the file's group holds only its owner.

    Many systems give each user such a group, and make new files writable by it.
    """
    import grp
    import pwd

    try:
        owner, group = pwd.getpwuid(status.st_uid), grp.getgrgid(status.st_gid)
    except KeyError:
        return status.st_uid == status.st_gid  # a container's user may have no name
    return group.gr_name == owner.pw_name and set(group.gr_mem) <= {owner.pw_name}
