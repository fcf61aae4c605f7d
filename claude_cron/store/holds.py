"""The hold files: one for each account that is held, and one for each limited model."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path
from zlib import crc32

from claude_cron.model.limits import Hold
from claude_cron.model.times import CLOCK_SLACK
from claude_cron.system.files import write_atomically


class Holds:
    PATTERN = "hold-*.json"

    def __init__(self, base: Path) -> None:
        self._base = base

    def in_force(self) -> list[Hold]:
        """The holds of all accounts, the longest first."""
        holds = filter(None, map(_in_force, self._base.glob(self.PATTERN)))
        return sorted(holds, key=lambda hold: -hold.until)

    def set(self, hold: Hold) -> None:
        path = self._path(hold)
        if earlier := _in_force(path):
            hold = hold._replace(met_by=sorted({*hold.met_by, *earlier.met_by}))
        write_atomically(path, json.dumps(hold._asdict()).encode())

    def lift(self, hold: Hold, older_than: float) -> None:
        """Remove the hold, unless it has been set anew since that moment."""
        with suppress(FileNotFoundError):
            if (path := self._path(hold)).stat().st_mtime < older_than:
                path.unlink()

    def _path(self, hold: Hold) -> Path:
        parts = f"{crc32(os.fsencode(hold.account)):x}", hold.model
        return self._base / self.PATTERN.replace("*", "-".join(filter(None, parts)))


def _in_force(path: Path) -> Hold | None:
    with suppress(OSError, ValueError, TypeError):
        hold = Hold(**json.loads(path.read_bytes()))
        if path.stat().st_mtime > time.time() + CLOCK_SLACK:  # it was set by a clock that was ahead
            hold = hold._replace(until=hold.resets_at or 0)  # that one is the server's
        return hold if hold.until > time.time() else None
    return None
