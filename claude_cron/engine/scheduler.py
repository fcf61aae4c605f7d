"""Turns job files and the time into queued runs. The time is always given, never looked up."""

import json
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from claude_cron.model import agenda as rules
from claude_cron.model.job import Job
from claude_cron.model.options import JobType, Mode
from claude_cron.model.outcome import Cause
from claude_cron.model.run import Run
from claude_cron.model.times import format_duration
from claude_cron.store.agenda import Agenda, JobState
from claude_cron.store.job_files import JobFile, JobFiles

_TIMING = "schedule", "every", "start", "at", "timezone", "enabled"


class Loaded(NamedTuple):
    job: Job  # as last read without errors, less its prompt
    digest: int
    due: float


class Scheduler:
    def __init__(self, files: JobFiles, agenda: Agenda, log: Callable[[str], None]) -> None:
        self._files, self._agenda, self._log = files, agenda, log
        self._stamps: dict[str, tuple[int, ...]] = {}
        self._started = False
        self.jobs: dict[str, Loaded] = {}

    @property
    def next_due(self) -> float:
        return min((loaded.due for loaded in self.jobs.values()), default=math.inf)

    def reload(self, now: float) -> list[str]:
        """Read the files that have changed. Returns the jobs that are not what they were."""
        stamps = self._files.stamps()
        names = [name for name, stamp in stamps.items() if stamp != self._stamps.get(name)]
        known = self.jobs if self._started else self._agenda.states()
        names += [name for name in known if name not in stamps]
        before = {name: loaded.digest for name, loaded in self.jobs.items()}
        if names:
            with self._agenda.transaction():
                for name in names:
                    self._load(name, self._files.read(name), now)
        self._stamps, self._started = stamps, True
        return [n for n in names if before.get(n) != (n in self.jobs and self.jobs[n].digest)]

    def tick(self, now: float, obstacle: Callable[[Job], str | None]) -> None:
        """Deal with every due time that has come. `obstacle` says why a job cannot queue."""
        due = [loaded for loaded in self.jobs.values() if loaded.due <= now]
        if not due:
            return
        with self._agenda.transaction():
            moved = [self._fire(loaded, now, obstacle(loaded.job)) for loaded in due]
        self.jobs |= {loaded.job.name: loaded for loaded in moved}

    def count_from(self, name: str, now: float) -> None:
        """A run of a `from_end` job is over."""
        with self._agenda.transaction():
            if name in self.jobs and (state := self._agenda.state(name)):
                state.anchor = state.seen = now
                self._agenda.store(state)
                self.jobs[name] = self.jobs[name]._replace(due=next_due(self.jobs[name].job, state))

    def _load(self, name: str, file: JobFile | None, now: float) -> None:
        if file is None:
            self._agenda.forget(name)
            if self.jobs.pop(name, None):
                self._log(f"{name}: removed")
            return
        for problem in *file.errors, *file.warnings:
            self._log(problem)
        known = self.jobs.get(name)
        # A broken file keeps its timer, so that each run it misses is on record.
        if not (job := file.job or (not known and self._as_last_timed(file.name))):
            return
        job = replace(job, prompt="")
        state = current_state(job, file.digest, self._agenda.state(name), now)
        self._agenda.store(state)
        self.jobs[name] = Loaded(job, file.digest, next_due(job, state))
        if known is None or known.digest != file.digest:
            if self._started:
                self._log(f"{name}: {'changed' if known else 'added'}")
            # A loop that lives in a process has to be started, and not only at the next tick.
            if job.mode is not Mode.RESTART and job.every and job.enabled and not state.halted:
                self._enqueue(job, now, now)

    def _as_last_timed(self, name: str) -> Job | None:
        if not (state := self._agenda.state(name)):
            return None
        workdir = next((run.workdir for run in self._agenda.history.latest(1, name)), "")
        return Job(
            name=name, prompt="", type=JobType.SHELL, workdir=workdir, **json.loads(state.timing)
        )

    def _fire(self, loaded: Loaded, now: float, obstacle: str | None) -> Loaded:
        job, agenda = loaded.job, self._agenda
        state = current_state(job, loaded.digest, agenda.state(job.name), now)
        assert job.timetable
        plan = rules.plan(job.timetable, state.anchor, state.seen, now, job.catch_up)
        paused = state.halted or ("all jobs are paused" if self._files.all_paused else "")

        def pass_over(due: float, cause: Cause, reason: str, repeats: int = 1) -> None:
            run = Run.of(job, "schedule", due, due_at=due, repeats=repeats)
            agenda.pass_over(run, cause, reason)

        for due, repeats in plan.missed:
            if paused:
                pass_over(due, Cause.PAUSED, f"paused: {paused}", repeats)
            else:
                pass_over(due, Cause.DOWNTIME, _why_missed(job, plan), repeats)
        if plan.missed and not paused:
            self._log(f"{job.name}: missed {sum(n for _, n in plan.missed)} of its times")
        if job.from_end and obstacle and not paused:
            pass  # its interval has not begun: that happens when the run ends
        elif plan.run is not None and paused:
            pass_over(plan.run, Cause.PAUSED, f"paused: {paused}")
        elif plan.run is not None and obstacle:
            pass_over(plan.run, Cause.OVERLAP, obstacle)
        elif plan.run is not None:
            self._enqueue(job, plan.run, now)
        state.seen = max(now, state.seen)
        agenda.store(state)
        return loaded._replace(due=next_due(job, state))

    def _enqueue(self, job: Job, due: float, now: float) -> None:
        """A job has one timed run in the queue at most: the newest, in the oldest one's place."""
        run = Run.of(job, "schedule", now, due_at=due)
        for older in self._agenda.queued(job.name):
            if older.event or older.trigger not in ("schedule", "retry"):
                continue
            run.started_at = min(run.started_at, older.started_at)
            if older.trigger == "retry":  # this is that try, or the tries would never run out
                run.id, run.attempt = older.id, older.attempt
            else:
                why = older.reason or "the next time came first"
                self._agenda.drop(older, older.cause or Cause.OVERLAP, why)
        self._agenda.enqueue(run)


def current_state(job: Job, digest: int, stored: JobState | None, now: float) -> JobState:
    """The stored state, as far as it still applies to the job as it is now."""
    timing = json.dumps(fields := {key: getattr(job, key) for key in _TIMING})
    state = stored or JobState(job.name, timing, now, now, digest, now)
    if state.timing != timing:
        if json.loads(state.timing) | {"enabled": job.enabled} != fields:  # more than a pause
            state.anchor = now
        state.timing, state.seen = timing, now
    if state.digest != digest:
        state.digest = digest
        state.restart_counts(now)
    state.halted = state.why_halted(job, now)
    return state


def next_due(job: Job, state: JobState) -> float:
    timetable = job.timetable if job.enabled else None
    return (timetable and timetable.after(state.seen, state.anchor)) or math.inf


def _why_missed(job: Job, plan: rules.Plan) -> str:
    why = "the daemon was not running, the machine was asleep, or the disk was full"
    if plan.run is not None:
        return f"{why}; only the latest time is caught up"
    limit = f"is {format_duration(job.catch_up)}" if job.catch_up else "is off"
    return f"{why}, and `catch_up` {limit}"
