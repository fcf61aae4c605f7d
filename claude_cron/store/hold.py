"""The usage limit that one loop has met, kept so that all the others wait for it too."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from claude_cron.store.base import write_atomically


class Hold(NamedTuple):
    until: float
    reason: str


class HoldFile:
    def __init__(self, base: Path) -> None:
        self._path = base / "hold.json"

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
