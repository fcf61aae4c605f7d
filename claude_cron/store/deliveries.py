"""What the user is still to be told, and how each telling went. It is kept apart from outcomes."""

import json
from typing import NamedTuple

from claude_cron.model.target import Target
from claude_cron.model.text import count
from claude_cron.store.history import History


class Delivery(NamedTuple):
    id: int
    run: int
    event: str
    target: Target
    attempts: int
    next_at: float


class Deliveries:
    def __init__(self, history: History) -> None:
        self._history = history

    def expect(self, run_id: int, targets: list[Target] | None) -> None:
        """The run is to be told of once it is over, however that comes about.

        None stands for its job's targets, whatever they are by then.
        """
        self._history.db.execute("REPLACE INTO untold VALUES (?, ?)", (run_id, json.dumps(targets)))

    def take_untold(self) -> list[tuple[int, list[Target] | None]]:
        rows = self._history.db.execute(f"SELECT run, targets {_UNTOLD} ORDER BY run").fetchall()
        self._history.db.executemany("DELETE FROM untold WHERE run = ?", [row[:1] for row in rows])
        return [(run, load_targets(targets)) for run, targets in rows]

    def add(self, run_id: int, job: str, event: str, target: Target, now: float) -> None:
        self._history.db.execute(
            "INSERT INTO deliveries (run, job, event, target, next_at) VALUES (?, ?, ?, ?, ?)",
            (run_id, job, event, json.dumps(target), now),
        )

    def pending(self) -> list[Delivery]:
        query = f"SELECT id, run, event, target, attempts, next_at {_PENDING} ORDER BY id"
        return [
            Delivery(id, run, event, _target(json.loads(target)), attempts, next_at)
            for id, run, event, target, attempts, next_at in self._history.db.execute(query)
        ]

    def has_work(self, only_untried: bool = False) -> bool:
        untried = "AND attempts = 0" * only_untried
        query = f"SELECT EXISTS (SELECT 1 {_UNTOLD}) OR EXISTS (SELECT 1 {_PENDING} {untried})"
        return bool(self._history.db.execute(query).fetchone()[0])

    def under_way(self, now: float) -> list[tuple[int, Target]]:
        """The runs that are being delivered, or are about to be, each with the target."""
        untold = self._history.db.execute(f"SELECT run, targets {_UNTOLD}").fetchall()
        coming = [(run, target) for run, stored in untold for target in load_targets(stored) or ()]
        return coming + [(each.run, each.target) for each in self.pending() if each.next_at <= now]

    def forget_given_up(self, job: str, but: list[Target]) -> None:
        """A target that the job no longer has is no trouble."""
        others = f"target NOT IN ({', '.join('?' * len(but))})"
        statement = f"UPDATE deliveries SET error = NULL WHERE job = ? AND {_GIVEN_UP} AND {others}"
        self._history.db.execute(statement, (job, *map(json.dumps, but)))

    def attempted(self, delivery: Delivery, error: str | None, next_at: float | None) -> None:
        db = self._history.db
        statement = "UPDATE deliveries SET attempts = ?, error = ?, next_at = ? WHERE id = ?"
        db.execute(statement, (delivery.attempts + 1, error, next_at, delivery.id))
        if error is None:  # the target works again, so what was given up is no longer news
            statement = f"UPDATE deliveries SET error = NULL WHERE target = ? AND {_GIVEN_UP}"
            db.execute(statement, (json.dumps(delivery.target),))

    def troubles(self) -> dict[str, list[str]]:
        """By job, a line for each target that fails."""
        query = """SELECT job, target, error, max(id), count(*), count(next_at)
                   FROM deliveries WHERE error IS NOT NULL GROUP BY job, target"""
        lines: dict[str, list[str]] = {}
        for job, target, error, _, failed, waiting in self._history.db.execute(query):
            label = _target(json.loads(target)).label
            plan = "still trying" if waiting else "given up"
            line = f"{job}: {count(failed, 'message')} not delivered to {label} ({error}); {plan}"
            lines.setdefault(job, []).append(line)
        return lines


_UNTOLD = "FROM untold CROSS JOIN runs ON runs.id = run WHERE outcome NOT IN ('queued', 'running')"
_PENDING = "FROM deliveries INDEXED BY deliveries_pending WHERE next_at IS NOT NULL"
_GIVEN_UP = "error IS NOT NULL AND next_at IS NULL"


def load_targets(stored: str) -> list[Target] | None:
    targets = json.loads(stored)
    return None if targets is None else list(map(_target, targets))


def _target(values: list[object]) -> Target:
    return Target.from_json(values)
