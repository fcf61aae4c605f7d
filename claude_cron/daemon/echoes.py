"""Keeps a `watch` job from starting itself for ever.

No system tells us who wrote a file. So what changes while the job's own work goes on may be its
echo, and gets another run only if its content is new, and only a few times in a row.
"""

import math
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from zlib import crc32

from claude_cron.core.outcome import Outcome
from claude_cron.store import inquiry
from claude_cron.store.agenda import GATED_AT, Agenda
from claude_cron.store.deliveries import Deliveries

MOST = 3
# Before the last of those runs: a person who is at work saves again meanwhile, which is no echo.
PAUSE = 60
_LARGEST_COMPARED = 1 << 22


class Echoes:
    def __init__(self, agenda: Agenda, job: str) -> None:
        self._agenda, self._job = agenda, job
        self._causes: set[float] = set()  # the pieces of work in a row that changes came with
        self._contents: dict[str, int | None] = {}  # as those left them

    @property
    def in_a_row(self) -> int:
        return len(self._causes)

    def sift(self, paths: Collection[str], followers: Collection[str]) -> set[str]:
        """Those of the changed files that are news."""
        ended, began = max(self._own_work(followers), default=(0, 0))
        if any(_changed_at(path) > ended for path in paths):
            self._causes, self._contents = set(), {}
            return set(paths)
        contents = {path: _content(path) for path in paths}
        news = {path for path, _ in contents.items() - self._contents.items()}
        self._contents |= contents
        self._causes |= {began} if news else set()
        return news

    def _own_work(self, followers: Collection[str]) -> list[tuple[float, float]]:
        """The end and the start of the last gate, and of the last runs with their deliveries."""
        history, spans = self._agenda.history, []
        if gated_at := float(self._agenda.recall(self._job, GATED_AT) or 0):
            spans.append((gated_at, gated_at))
        for name in self._job, *followers:
            for run in history.latest(1, name, ran=True):
                goes_on = run.outcome is Outcome.RUNNING or Deliveries(history).may_write(run.id)
                ended = max(run.ended_at, inquiry.latest_line(history, run.id).at)
                spans.append((math.inf if goes_on else ended, run.started_at))
        return spans


def _changed_at(path: str) -> float:
    """A deleted file leaves its time on the folder."""
    try:
        return os.lstat(path).st_ctime
    except OSError:
        return _changed_at(os.path.dirname(path))


def _content(path: str) -> int | None:
    with suppress(OSError):
        status = os.stat(path)
        comparable = os.path.isfile(path) and status.st_size <= _LARGEST_COMPARED
        return crc32(Path(path).read_bytes()) if comparable else status.st_mtime_ns
    return None
