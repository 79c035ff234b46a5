"""Takes a checkout's own path out of what steps read and write, so that its cache serves one elsewhere."""

import re
from pathlib import Path

# Compilers escape other characters in a path, each in its own way.
_PLAIN = re.compile(r"(/[\w .@+=,~-]+)+", re.ASCII)
_STAND_INS = ("/launchfit-build-folder", "/launchfit-checkout")
_BINARY = b"\x7fELF"


def checkout_of(folder: Path) -> Path:
    return next((parent for parent in (folder, *folder.parents) if (parent / ".git").exists()), folder)


class Relocation:
    def __init__(self, checkout: str, folder: str) -> None:
        """Picks the paths to hide: the checkout, and the steps' `folder` if that is outside it."""
        roots = "" if Path(folder).is_relative_to(checkout) else folder, checkout
        self._pairs = [
            (root, name) for root, name in zip(roots, _STAND_INS, strict=True) if _PLAIN.fullmatch(root)
        ]

    def hidden(self, data: bytes) -> bytes:
        for root, stand_in in self._pairs:
            data = _replaced(data, root.encode(), stand_in.encode())
        return data

    def restored(self, data: bytes) -> bytes:
        for root, stand_in in self._pairs:
            data = _replaced(data, stand_in.encode(), root.encode())
        return data


def _replaced(data: bytes, old: bytes, new: bytes) -> bytes:
    def unless_sized(found: re.Match[bytes]) -> bytes:
        """Leaves a path alone in a string of LLVM's IR, whose line starts with `@` and states its length."""
        start = data.rfind(b"\n", 0, found.start()) + 1
        return found[0] if data.startswith(b"@", start) else new

    return data if data.startswith(_BINARY) else re.sub(re.escape(old) + rb"(?![^/\"\0])", unless_sized, data)
