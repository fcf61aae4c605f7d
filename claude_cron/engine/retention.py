"""Deletes what is past the retention period, by a clock that has proved right."""

import time
from contextlib import suppress

from claude_cron.store.base import RETENTION_DAYS
from claude_cron.store.store import Store
from claude_cron.store.transcripts import Transcripts
from claude_cron.system.files import write_atomically

HOUR, DAY = 3600, 86400


def prune(store: Store, days: float | None = None) -> None:
    """Drop old runs and transcripts, at most once an hour. Zero days keeps them all.

    A clock that has jumped ahead looks just like a machine that was off. So ages are taken by the
    time of the last pruning, and after a gap the next waits for a day, in which a wrong clock is
    set right. The period that the daemon was given is on file, so no other command cuts it short.
    """
    stamp, now = store.base / ".retention", time.time()
    stored, wait, last_at, is_ours = float(RETENTION_DAYS), 0.0, now, not stamp.exists()
    with suppress(OSError, ValueError):
        stored, wait = map(float, f"{stamp.read_text()} {HOUR}".split()[:2])  # 0.1.0 wrote no wait
        last_at, is_ours = stamp.stat().st_mtime, True
    days = stored if days is None else days
    if days == stored and 0 <= now - last_at < wait:
        return
    is_in_doubt = wait == DAY and 0 <= now - last_at < wait  # only the period has changed
    if is_ours:
        has_gap = now - last_at > wait + HOUR
        write_atomically(stamp, b"%f %d" % (days, DAY if has_gap or is_in_doubt else HOUR))
    if days and not is_in_doubt:
        # Transcripts first: the history is what shows that older ones are ours.
        Transcripts(store.base).prune(before := min(last_at, now) - days * DAY)
        store.prune(before)
