"""A usage limit or a lapsed sign-in that one run has met, kept so that the others wait."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from claude_cron.store.base import write_atomically


class Hold(NamedTuple):
    until: float
    reason: str
    cause: str  # the outcome that brought it about: limited or auth


class HoldFile:
    NAME = "hold.json"

    def __init__(self, base: Path) -> None:
        self._path = base / self.NAME

    def current(self) -> Hold | None:
        with suppress(OSError, ValueError, TypeError):
            hold = Hold(**json.loads(self._path.read_bytes()))
            return hold if hold.until > time.time() else None
        return None

    def set(self, hold: Hold) -> None:
        write_atomically(self._path, json.dumps(hold._asdict()).encode())

    def lift(self, older_than: float) -> None:
        """A run has got through. That says nothing of a limit that was met since it began."""
        with suppress(FileNotFoundError):
            if self._path.stat().st_mtime < older_than:
                self._path.unlink()
