"""A usage limit or a lapsed sign-in that one run has met, kept so that others wait."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from claude_cron.store.base import write_atomically


class Hold(NamedTuple):
    until: float
    reason: str
    cause: str  # the outcome that brought it about: limited or auth
    account: str = ""  # unless it is the one that Claude Code is signed in to


class HoldFile:
    """One account's."""

    PATTERN = "hold-*.json"

    def __init__(self, base: Path, account: str = "") -> None:
        self._account = account
        self._path = base / self.PATTERN.replace("*", f"{crc32(os.fsencode(account)):x}")

    def current(self) -> Hold | None:
        return _in_force(self._path)

    def set(self, hold: Hold) -> None:
        hold = hold._replace(account=self._account)
        write_atomically(self._path, json.dumps(hold._asdict()).encode())

    def lift(self, older_than: float) -> None:
        """A run has got through. That says nothing of a limit that was met since it began."""
        with suppress(FileNotFoundError):
            if self._path.stat().st_mtime < older_than:
                self._path.unlink()


def longest_hold(base: Path) -> Hold | None:
    """Of any account."""
    return max(filter(None, map(_in_force, base.glob(HoldFile.PATTERN))), default=None)


def _in_force(path: Path) -> Hold | None:
    with suppress(OSError, ValueError, TypeError):
        hold = Hold(**json.loads(path.read_bytes()))
        return hold if hold.until > time.time() else None
    return None
