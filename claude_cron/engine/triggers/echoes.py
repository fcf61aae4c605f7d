"""Which of our own runs may have caused a change to a file, or an event from a hook.

No system tells us who wrote a file. So what happens during a run, its gates or its deliveries may
be that run's echo. model/lineage.py has the brake for echoes that go on and on.
"""

import math
import os
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from zlib import crc32

from claude_cron.model import lineage
from claude_cron.model.outcome import Outcome
from claude_cron.model.run import Run
from claude_cron.model.target import TargetKind
from claude_cron.store.history import History, RunFilter
from claude_cron.store.store import Store
from claude_cron.system.folder_tasks import Steps

_LARGEST_COMPARED = 1 << 22
_MOST_EXCUSED = 3
_LONG_RUN = 2  # seconds, at the least


def runs_at_work(store: Store, since: float, until: float = math.inf) -> list[Run]:
    """The runs that have been at work between those moments, in a gate or a `run` target too."""
    runs = []
    # Deliveries come first: one that ends in between has logged a line by the next question.
    for run_id, target in store.deliveries.under_way(time.time()):
        if target.kind is TargetKind.RUN and (run := store.history.get(run_id)):
            runs.append(run)
    for run in store.history.active_since(since):
        if until < run.started_at <= time.time():
            continue
        # Until its gates have passed, a run has the time for which it was queued.
        run.started_at = min(run.started_at, time.time())
        runs.append(run)
    return runs + store.trigger_marks.gated_since(since)


def possible_causes(job: str, runs: Collection[Run]) -> list[Run]:
    """Of the runs that were at work, those that lead back to the job.

    If none does, all that an event has started: one of them may be in a cycle's first round.
    """
    return [run for run in runs if leads_back(job, [run])] or [run for run in runs if run.event]


def leads_back(job: str, runs: Collection[Run]) -> bool:
    return any(each.job == job for each in lineage.ancestors_through(runs))


def likely_causes(history: History, job: str, causes: Collection[Run]) -> list[Run]:
    """The causes, less those still running that take much longer than the job does.

    A person may well save during each run of a slow job. If it is a cycle after all, the slow job
    meets the brake.
    """

    def duration(name: str) -> float:
        latest = history.latest(2, RunFilter(name), ran=True)
        return max((run.duration_s for run in latest), default=0)

    def is_slow(run: Run) -> bool:
        if run.job == job or run.outcome is not Outcome.RUNNING:
            return False
        return max(time.time() - run.started_at, duration(run.job)) > 2 * duration(job) + _LONG_RUN

    return [run for run in causes if not is_slow(run)]


class CoincidenceFilter:
    """Excuses the runs of jobs whose last run left a watch's files alone.

    A person who saves often is bound to hit some runs, but a cycle writes with each of them. So
    that no cycle can hide this way, only a few are excused between changes that no run overlaps.
    """

    def __init__(self, history: History) -> None:
        self._history, self._since = history, time.time()
        self._overlapping: dict[str, list[int | None]] = {}  # each job's last two that met a change
        self._excused: set[int | None] = set()

    def causes(self, runs: list[Run]) -> list[Run]:
        """Of the runs that were at work during a change, all or none."""
        for run in runs:
            if run.id not in (known := self._overlapping.get(run.job, [])):
                self._overlapping[run.job] = [*known[-1:], run.id]
        if not runs:
            self._excused.clear()
        excused = self._excused | {run.id for run in runs}
        if len(excused) > _MOST_EXCUSED or not all(map(self._follows_quiet_run, runs)):
            return runs
        self._excused = excused
        return []

    def _follows_quiet_run(self, run: Run) -> bool:
        last = self._history.record_before(run)
        if not last or last.outcome is Outcome.SKIPPED or last.started_at < self._since:
            return False
        return last.id not in self._overlapping[run.job]


class EchoFilter:
    """Drops the changes that leave a file as the job's last echo did, so that a formatter stops."""

    def __init__(self) -> None:
        self._contents: dict[str, int | None] = {}

    def news(self, paths: list[str], is_echo: bool) -> Steps[list[str]]:
        if not is_echo:
            self._contents = {}
            return paths
        news = []
        for path in paths:
            content = _content(path)
            if (path, content) not in self._contents.items():
                news.append(path)
            self._contents[path] = content
            yield None
        return news


def _content(path: str) -> int | None:
    with suppress(OSError):
        status = os.stat(path)
        comparable = os.path.isfile(path) and status.st_size <= _LARGEST_COMPARED
        return crc32(Path(path).read_bytes()) if comparable else status.st_mtime_ns
    return None
