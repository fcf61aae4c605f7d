"""Clearing up after a claude-cron that was killed, and forgetting what is old."""

import glob
import shutil
import time
from pathlib import Path

from claude_cron.store import lease
from claude_cron.store.history import History
from claude_cron.store.transcripts import Transcripts
from claude_cron.terminal.processes import end_marked
from claude_cron.terminal.reactor import Reactor


def mark_cut_off_runs(base: Path, history: History) -> None:
    for owner in history.unfinished_owners():
        if not lease.is_alive(base, owner):
            history.mark_cut_off(owner)


def clear_leftovers(base: Path, reactor: Reactor) -> None:
    for estate in lease.abandoned(base):
        end_marked(reactor, estate.owner)
        if estate.scratch:
            shutil.rmtree(estate.scratch, ignore_errors=True)
        for pattern in estate.transcripts:
            for path in glob.glob(pattern):
                Transcripts(base).put_away(Path(path))


def prune(base: Path, history: History, days: float) -> None:
    """Drop what is past the retention period, at most once an hour. Zero days keeps it all."""
    stamp = base / ".pruned"
    if days and not (stamp.exists() and 0 <= time.time() - stamp.stat().st_mtime < 3600):
        stamp.touch(0o600)
        history.prune(before := time.time() - days * 86400)
        Transcripts(base).prune(before)
