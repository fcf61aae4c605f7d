"""Deletes what is past the retention period, by a clock that has proved right.

A clock that has jumped ahead looks just like a machine that was off. So ages are taken by the time
of the last pruning, and after a gap the next waits for a day, in which a wrong clock is set right.
"""

import time
from pathlib import Path
from typing import NamedTuple

from claude_cron.store.base import RETENTION_DAYS
from claude_cron.store.store import Store
from claude_cron.store.transcripts import Transcripts
from claude_cron.system.files import write_atomically

HOUR, DAY = 3600, 86400
_AFTER_GAP = "after-a-gap"


class _LastPruning(NamedTuple):
    at: float
    days: float  # what the daemon was given, so that no other command cuts it short
    was_after_gap: bool = False

    @property
    def next_at(self) -> float:
        return self.at + (DAY if self.was_after_gap else HOUR)


def prune(store: Store, days: float | None = None) -> None:
    """Drop old runs and transcripts, at most once an hour. Zero days keeps them all."""
    stamp, now = store.base / ".retention", time.time()
    stored = _read(stamp)
    last = stored or _LastPruning(now, RETENTION_DAYS)
    days = last.days if days is None else days
    is_early = stored is not None and last.at <= now < last.next_at
    if is_early and days == last.days:
        return
    is_clock_in_doubt = is_early and last.was_after_gap
    if stored or not stamp.exists():  # or else the file is the user's
        mark = _AFTER_GAP if is_clock_in_doubt or now > last.next_at + HOUR else ""
        write_atomically(stamp, f"{days:f} {mark}".strip().encode())
    if days and not is_clock_in_doubt:
        # Transcripts first: the history is what shows that older ones are ours.
        Transcripts(store.base).prune(before := min(last.at, now) - days * DAY)
        store.prune(before)


def _read(stamp: Path) -> _LastPruning | None:
    try:
        text = stamp.read_text()
        days = float(text.removesuffix(_AFTER_GAP))
        return _LastPruning(stamp.stat().st_mtime, days, text.endswith(_AFTER_GAP))
    except OSError, ValueError:
        return None
