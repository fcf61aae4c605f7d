"""The notifications that are still to be sent, and how each attempt went."""

import json
from typing import NamedTuple

from claude_cron.model.run import Run
from claude_cron.model.target import NotifyEvent, Target
from claude_cron.store.database import Queries, marks

_PENDING_RUNS = """FROM pending CROSS JOIN runs ON runs.id = run
                   WHERE outcome NOT IN ('queued', 'running')"""
_UNSENT = "FROM deliveries INDEXED BY deliveries_pending WHERE next_at IS NOT NULL"
_GIVEN_UP = "error IS NOT NULL AND next_at IS NULL"


class Delivery(NamedTuple):
    """One message for one target. It is about a run or about an ending."""

    id: int
    run: int | None
    ending: int | None
    event: NotifyEvent
    target: Target
    attempts: int
    next_at: float
    is_reminder: bool


class FailingTarget(NamedTuple):
    job: str
    target: Target
    error: str
    messages: int
    is_given_up: bool


class Deliveries(Queries):
    def expect(self, run_id: int, targets: list[Target] | None) -> None:
        """Have the run reported once it is over, however that comes about.

        None stands for its job's targets, whatever they are by then.
        """
        self._db.execute("REPLACE INTO pending VALUES (?, ?)", run_id, json.dumps(targets))

    def take_expected(self) -> list[tuple[int, list[Target] | None]]:
        """The expected runs that are over, each with its targets. They are expected no more."""
        rows = self._db.execute(f"SELECT run, targets {_PENDING_RUNS} ORDER BY run").fetchall()
        for run_id, _ in rows:
            self._db.execute("DELETE FROM pending WHERE run = ?", run_id)
        return [(run_id, load_targets(targets)) for run_id, targets in rows]

    def add(
        self, run: Run, event: NotifyEvent, target: Target, now: float, is_reminder: bool = False
    ) -> None:
        statement = """INSERT INTO deliveries
                       (run, job, job_key, event, target, next_at, is_reminder)
                       VALUES (?, ?, ?, ?, ?, ?, ?)"""
        self._db.execute(statement, run.id, run.job, run.job_key, event, target, now, is_reminder)

    def add_for_ending(self, ending_id: int, target: Target) -> None:
        statement = """INSERT INTO deliveries (ending, job, job_key, event, target, next_at)
                       SELECT id, job, job_key, ?, ?, at FROM endings WHERE id = ?"""
        self._db.execute(statement, NotifyEvent.ENDED, target, ending_id)

    def unsent(self) -> list[Delivery]:
        query = f"SELECT {', '.join(Delivery._fields)} {_UNSENT} ORDER BY id"
        return [
            Delivery(id, run, ending, NotifyEvent(event), _load_target(target), *rest)
            for id, run, ending, event, target, *rest in self._db.execute(query)
        ]

    def has_work(self, only_untried: bool = False) -> bool:
        unsent = f"{_UNSENT} AND attempts = 0" if only_untried else _UNSENT
        query = f"SELECT EXISTS (SELECT 1 {_PENDING_RUNS}) OR EXISTS (SELECT 1 {unsent})"
        return bool(self._db.value(query))

    def under_way(self, now: float) -> list[tuple[int, Target]]:
        """The runs that are being delivered, or are about to be, each with the target."""
        rows = self._db.execute(f"SELECT run, targets {_PENDING_RUNS}").fetchall()
        coming = [(run, target) for run, stored in rows for target in load_targets(stored) or ()]
        due = [each for each in self.unsent() if each.next_at <= now]
        return coming + [(each.run, each.target) for each in due if each.run]

    def note_attempt(self, delivery: Delivery, error: str | None, next_at: float | None) -> None:
        statement = "UPDATE deliveries SET attempts = ?, error = ?, next_at = ? WHERE id = ?"
        self._db.execute(statement, delivery.attempts + 1, error, next_at, delivery.id)
        if error is None:  # the target works again, so what was given up is no longer news
            statement = f"UPDATE deliveries SET error = NULL WHERE target = ? AND {_GIVEN_UP}"
            self._db.execute(statement, delivery.target)

    def forget_given_up(self, key: str, but: list[Target]) -> None:
        """Stop reporting the failures of targets that the job no longer has."""
        others = f"{_GIVEN_UP} AND target NOT IN ({marks(len(but))})"
        self._db.execute(
            f"UPDATE deliveries SET error = NULL WHERE job_key = ? AND {others}", key, *but
        )

    def failing(self) -> list[FailingTarget]:
        query = """SELECT job, target, error, max(id), count(*), count(next_at)
                   FROM deliveries WHERE error IS NOT NULL GROUP BY job, target"""
        return [
            FailingTarget(job, _load_target(target), error, messages, is_given_up=not waiting)
            for job, target, error, _, messages, waiting in self._db.execute(query)
        ]


def load_targets(stored: str) -> list[Target] | None:
    targets = json.loads(stored)
    return None if targets is None else list(map(Target.from_json, targets))


def _load_target(stored: str) -> Target:
    return Target.from_json(json.loads(stored))
