"""Which trouble each target has been told of, when, and how often."""

from enum import StrEnum, auto
from typing import NamedTuple

from claude_cron.model.target import Target
from claude_cron.store.database import Queries
from claude_cron.store.deliveries import load_targets

ACCOUNT = ""  # in place of a job key, for the troubles that all jobs share
_WHICH = "job_key = ? AND target = ? AND kind = ?"


class AlertKind(StrEnum):
    TROUBLE = auto()
    MISSED = auto()
    STUCK = auto()  # apart from TROUBLE, or it would take turns with the timeout that follows it


class Alert(NamedTuple):
    trouble: str
    told_at: float  # the last time
    times_told: int


class Alerts(Queries):
    def get(self, key: str, target: Target, kind: AlertKind) -> Alert | None:
        query = f"SELECT trouble, told_at, times_told FROM alerts WHERE {_WHICH}"
        row = self._db.execute(query, key, target.id, kind).fetchone()
        return Alert(*row) if row else None

    def save(self, key: str, target: Target, kind: AlertKind, alert: Alert) -> None:
        statement = "REPLACE INTO alerts VALUES (?, ?, ?, ?, ?, ?)"
        self._db.execute(statement, key, target.id, kind, *alert)

    def clear(self, key: str, target: Target, kind: AlertKind) -> bool:
        """Returns whether there was one."""
        statement = f"DELETE FROM alerts WHERE {_WHICH}"
        return self._db.execute(statement, key, target.id, kind).rowcount > 0

    def last_targets(self, key: str) -> list[Target] | None:
        """For a job whose file is broken, and a loop whose process is gone."""
        stored = self._db.value("SELECT targets FROM job_targets WHERE job_key = ?", key)
        return load_targets(stored) if stored else None

    def note_targets(self, key: str, targets: list[Target]) -> None:
        self._db.execute("REPLACE INTO job_targets VALUES (?, ?)", key, targets)
