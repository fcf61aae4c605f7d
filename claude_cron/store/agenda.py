"""The daemon's memory, beside the history: how far each job has got, and the runs that wait.

A due time becomes a queued run in the same transaction that marks it as seen, and a worker claims
a queued run in one statement. So a crash at any point neither loses a run nor doubles it.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, fields

from claude_cron.model.job import Job
from claude_cron.model.outcome import Cause, Outcome
from claude_cron.model.run import Run
from claude_cron.model.times import parse_moment
from claude_cron.store.deliveries import Deliveries
from claude_cron.store.history import History

EVERY_JOB = ""  # for what is remembered of the account
GATED_AT = "gated at"  # when a gate last had a run skipped


@dataclass
class JobState:
    name: str
    timing: str  # as JSON, the fields that say when; when they change, the job starts afresh
    anchor: float  # when they were first seen
    seen: float  # all due times up to here are dealt with
    digest: int  # of the file; when it changes, the counts below start again
    since: float
    runs: int = 0
    failures: int = 0
    cost: float = 0
    halted: str = ""  # why it runs no more

    def time_left(self, job: Job, now: float) -> float:
        return parse_moment(job.until, self.since, job.zone) - now if job.until else math.inf

    def why_halted(self, job: Job, now: float) -> str:
        return self.halted or ("`until` is reached" if self.time_left(job, now) < 0 else "")

    def restart_counts(self, now: float) -> None:
        self.since, self.runs, self.failures, self.cost, self.halted = now, 0, 0, 0, ""


_COLUMNS = ", ".join(field.name for field in fields(JobState))


class Agenda:
    def __init__(self, history: History) -> None:
        self.history = history

    @contextmanager
    def transaction(self) -> Iterator[None]:
        db = self.history.db
        if db.in_transaction:
            yield
            return
        with db:
            db.execute("BEGIN IMMEDIATE")
            yield

    def state(self, name: str) -> JobState | None:
        query = f"SELECT {_COLUMNS} FROM jobs WHERE name = ?"
        row = self.history.db.execute(query, (name,)).fetchone()
        return JobState(*row) if row else None

    def states(self) -> dict[str, JobState]:
        rows = self.history.db.execute(f"SELECT {_COLUMNS} FROM jobs")
        return {row[0]: JobState(*row) for row in rows}

    def store(self, state: JobState) -> None:
        marks = ", ".join("?" * len(values := astuple(state)))
        self.history.db.execute(f"REPLACE INTO jobs ({_COLUMNS}) VALUES ({marks})", values)

    def forget(self, name: str) -> None:
        self.history.db.execute("DELETE FROM jobs WHERE name = ?", (name,))
        Deliveries(self.history).forget_given_up(name, but=[])

    def forget_failures(self, name: str) -> None:
        self.history.db.execute("UPDATE jobs SET failures = 0 WHERE name = ?", (name,))

    def recall(self, job: str, key: str) -> str | None:
        query = "SELECT value FROM memos WHERE job = ? AND key = ?"
        return next((value for (value,) in self.history.db.execute(query, (job, key))), None)

    def remember(self, job: str, key: str, value: str | None) -> None:
        if value is None:
            self.history.db.execute("DELETE FROM memos WHERE job = ? AND key = ?", (job, key))
        else:
            self.history.db.execute("REPLACE INTO memos VALUES (?, ?, ?)", (job, key, value))

    def queued(self, job: str | None = None) -> list[Run]:
        """Longest waiting first. Until a run starts, `started_at` is when it may."""
        which, values = ("AND job = ?", [job]) if job else ("", [])
        clauses = f"INDEXED BY runs_queued WHERE outcome = 'queued' {which} ORDER BY started_at, id"
        return list(self.history.select(clauses, *values))

    def enqueue(self, run: Run) -> None:
        run.outcome = Outcome.QUEUED
        self.history.save(run)

    def note_wait(self, run: Run, cause: Cause | None, reason: str) -> None:
        """Say why a queued run waits."""
        if (cause, reason) != (run.cause, run.reason):
            statement = "UPDATE runs SET cause = ?, reason = ? WHERE id = ? AND outcome = 'queued'"
            self.history.db.execute(statement, (cause, reason, run.id))

    def claim(self, run_id: int, owner: str) -> Run | None:
        """The run, unless it has been taken or dropped already."""
        statement = """UPDATE runs SET outcome = 'running', cause = NULL, reason = '', owner = ?
                       WHERE id = ? AND outcome = 'queued'"""
        taken = self.history.db.execute(statement, (owner, run_id)).rowcount
        return self.history.get(run_id) if taken else None

    def drop(self, run: Run, cause: Cause, reason: str) -> bool:
        """Record that a queued run will not happen, unless a worker has just taken it."""
        with self.transaction():
            if taken := self.claim(run.id or 0, ""):
                self.pass_over(taken, cause, reason)
        return taken is not None

    def pass_over(self, run: Run, cause: Cause, reason: str) -> Run:
        """Record a due time that did not run. Skips in a row for one cause share a record."""
        run.outcome, run.cause, run.reason = cause.outcome, cause, reason
        run.started_at = run.due_at or run.started_at
        with self.transaction():
            if run.attempt > 1:  # so the failure before it was the last try, which is news
                tried = (
                    "WHERE job = ? AND outcome IN ('failed', 'timeout') ORDER BY id DESC LIMIT 1"
                )
                for failed in self.history.select(tried, run.job):
                    Deliveries(self.history).expect(failed.id or 0, None)
            clauses = (
                "WHERE job = ? AND id IS NOT ? AND outcome != 'queued' ORDER BY id DESC LIMIT 1"
            )
            last = next(self.history.select(clauses, run.job, run.id), None)
            repeats = last and last.cause is cause and run.outcome is Outcome.SKIPPED
            # Whoever made a request has its id.
            if last and repeats and last.trigger == run.trigger != "request":
                self.history.db.execute("DELETE FROM runs WHERE id = ?", (run.id,))
                last.repeats += run.repeats
                last.reason = reason
                last.duration_s = max(run.started_at - last.started_at, 0)
                run = last
            self.history.save(run)
            if run.outcome is Outcome.MISSED:
                Deliveries(self.history).expect(run.id or 0, None)
        return run
