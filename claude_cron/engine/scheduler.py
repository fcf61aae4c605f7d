"""The daemon's view of the job files. It tells the policy of edits and of the time.

The time is always given, never looked up.
"""

import json
import math
from collections.abc import Callable
from dataclasses import replace
from itertools import filterfalse
from typing import NamedTuple

from claude_cron.engine.actions import apply
from claude_cron.engine.limits import LimitReader
from claude_cron.model import decisions as d
from claude_cron.model import policy
from claude_cron.model.job import Job
from claude_cron.model.options import JobType, Mode
from claude_cron.model.outcome import Cause
from claude_cron.model.run import Run
from claude_cron.model.state import Halt, JobState, why_paused
from claude_cron.store.history import RunFilter
from claude_cron.store.job_files import JobFile, JobFiles
from claude_cron.store.store import Store


class ScheduledJob(NamedTuple):
    job: Job  # as last read without errors, less its prompt
    digest: int
    next_tick: float = 0
    halt: Halt | None = None

    @property
    def is_finished(self) -> bool:
        return self.halt is not None and self.halt.cause.is_finish


class Scheduler:
    def __init__(self, store: Store, log: Callable[[str], None]) -> None:
        self._store, self._files, self._log = store, JobFiles(store.base), log
        self._stamps: dict[str, tuple[int, ...]] | None = None  # None until the first reload
        self.jobs: dict[str, ScheduledJob] = {}

    @property
    def next_tick(self) -> float:
        return min((each.next_tick for each in self.jobs.values()), default=math.inf)

    def reload(self, now: float) -> list[str]:
        """Read the files that have changed. Returns the jobs that are not what they were."""
        stamps, earlier = self._files.stamps(), self._stamps or {}
        names = [name for name, stamp in stamps.items() if stamp != earlier.get(name)]
        known = self._store.states.all() if self._stamps is None else self.jobs
        names += [name for name in known if name not in stamps]
        before = {name: self._digest(name) for name in names}
        if names:
            with self._store.transaction():
                loaded = {name: self._load(name, self._files.read(name), now) for name in names}
            self.jobs = {name: each for name, each in (self.jobs | loaded).items() if each}
        self._stamps = stamps
        return [name for name in names if self._digest(name) != before[name]]

    def tick(self, now: float, tick_for: Callable[[Job], d.Tick]) -> None:
        """Deal with every due time that has come."""
        self._notice_unpaused()
        if due := [name for name, each in self.jobs.items() if each.next_tick <= now]:
            self._tell_each(due, lambda job: tick_for(job)._replace(paused=self._why_paused()), now)

    def tell_all(self, event_for: Callable[[Job], d.JobEvent], now: float) -> None:
        self._tell_each(list(self.jobs), event_for, now)

    def forget_jobs(self) -> None:
        """Have the next reload take them all as new."""
        self._stamps, self.jobs = None, {}

    def replan(self) -> None:
        """Have the next tick work out each job's times anew, as for another time zone."""
        self.jobs = {name: each._replace(next_tick=0) for name, each in self.jobs.items()}

    def note_free(self, names: list[str], now: float) -> None:
        """These jobs' workers have done their runs."""
        if known := [name for name in names if name in self.jobs]:
            self._tell_each(known, lambda job: d.WorkerFreed(), now)

    def dispatch(
        self, names: list[str], limits: LimitReader, now: float
    ) -> tuple[list[Run], float]:
        """Of these jobs' queued runs, those that may start, and when the next of the rest may."""
        for name in filterfalse(self.is_enabled, names):
            self._store.queue.drop_all(name, Cause.PAUSED, "the job was paused, removed or broken")
        if not (names := list(filter(self.is_enabled, names))):
            return [], math.inf
        actions = self._tell_each(
            names, lambda job: d.Dispatch(limits.read(job), self._why_paused()), now
        )
        ready = [action.run for action in actions if isinstance(action, d.Start)]
        waits = [action.until for action in actions if isinstance(action, d.Wait)]
        return sorted(ready, key=lambda run: (run.started_at, run.id)), min(waits, default=math.inf)

    def is_enabled(self, name: str) -> bool:
        return name in self.jobs and self.jobs[name].job.enabled

    def _tell_each(
        self, names: list[str], event_for: Callable[[Job], d.JobEvent], now: float
    ) -> list[d.Action]:
        """All in one transaction. Our own view changes only once that has been stored."""
        with self._store.transaction():
            decisions = {
                name: self._tell(self.jobs[name], event_for(self.jobs[name].job), now)
                for name in names
            }
        self.jobs |= {
            name: _with_state(self.jobs[name], each.state) for name, each in decisions.items()
        }
        return [action for each in decisions.values() for action in each.actions]

    def _load(self, name: str, file: JobFile | None, now: float) -> ScheduledJob | None:
        known = self.jobs.get(name)
        if file is None:
            self._store.forget(name)
            if known:
                self._log(f"{name}: removed")
            return None
        for problem in *file.errors, *file.warnings:
            self._log(problem)
        # A broken file keeps its timer, so that each run it misses is on record.
        if known and (file.job is None or known.digest == file.digest):
            return known
        if not (job := file.job or self._job_from_stored_timing(file.name)):
            return None
        if self._stamps is not None:
            self._log(f"{name}: {'changed' if known else 'added'}")
        if file.job and job.mode is not Mode.COMPACT:
            self._store.conversations.save(job, None)
        scheduled = ScheduledJob(replace(job, prompt=""), file.digest)
        return _with_state(scheduled, self._tell(scheduled, d.Loaded(file.digest), now).state)

    def _job_from_stored_timing(self, name: str) -> Job | None:
        if not (state := self._store.states.get(name)).is_loaded:
            return None
        last = next(self._store.history.latest(1, RunFilter(key=name)), None)
        return Job(
            name=name,
            prompt="",
            type=JobType.SHELL,
            workdir=last.workdir if last else "",
            until=state.until,
            **json.loads(state.timing),
        )

    def _tell(self, scheduled: ScheduledJob, event: d.JobEvent, now: float) -> d.Decision:
        job = scheduled.job
        decision = apply(self._store, job, event, now)
        if not decision.state.is_loaded:  # `rm` has cleared it, and the file is back already
            return apply(self._store, job, d.Loaded(scheduled.digest), now)
        if decision.missed:
            self._log(f"{job.name}: missed {decision.missed} of its times")
        if halt := decision.announced:
            self._log(f"{job.name}: {why_paused(halt.reason, job.name)}")
        return decision

    def _notice_unpaused(self) -> None:
        """A finished job has no ticks, so another process may have resumed it unseen."""
        finished = {name for name, each in self.jobs.items() if each.is_finished}
        for name in finished - self._store.states.halted() if finished else ():
            self.jobs[name] = self.jobs[name]._replace(next_tick=0, halt=None)

    def _why_paused(self) -> str:
        return "all jobs are paused" if self._files.all_paused else ""

    def _digest(self, name: str) -> int | None:
        return self.jobs[name].digest if name in self.jobs else None


def _with_state(scheduled: ScheduledJob, state: JobState) -> ScheduledJob:
    next_tick = policy.next_tick(scheduled.job, state)
    return scheduled._replace(next_tick=next_tick, halt=state.halt)
