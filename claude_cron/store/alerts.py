"""Which trouble each target has been told of, so that one that repeats is told once."""

from enum import StrEnum, auto

from claude_cron.model.target import Target
from claude_cron.store.database import Queries
from claude_cron.store.deliveries import load_targets

ACCOUNT = ""  # in place of a job key, for the troubles that all jobs share


class AlertKind(StrEnum):
    TROUBLE = auto()
    MISSED = auto()


class Alerts(Queries):
    def swap(
        self, key: str, target: Target, trouble: str | None, kind: AlertKind = AlertKind.TROUBLE
    ) -> str | None:
        """Note the job's trouble, or with None that it has none. Returns the one from before."""
        which, values = "job_key = ? AND target = ? AND kind = ?", (key, target.id, kind)
        before: str | None = self._db.value(f"SELECT trouble FROM alerts WHERE {which}", *values)
        if trouble is None:
            self._db.execute(f"DELETE FROM alerts WHERE {which}", *values)
        else:
            self._db.execute("REPLACE INTO alerts VALUES (?, ?, ?, ?)", *values, trouble)
        return before

    def last_targets(self, key: str) -> list[Target] | None:
        """For a job whose file is broken, and a loop whose process is gone."""
        stored = self._db.value("SELECT targets FROM job_targets WHERE job_key = ?", key)
        return load_targets(stored) if stored else None

    def note_targets(self, key: str, targets: list[Target]) -> None:
        self._db.execute("REPLACE INTO job_targets VALUES (?, ?)", key, targets)
