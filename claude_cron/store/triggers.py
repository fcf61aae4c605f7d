"""What the triggers remember between two events."""

import json
from collections.abc import Collection, Mapping
from typing import NamedTuple

from claude_cron.model.outcome import Outcome
from claude_cron.model.run import Run
from claude_cron.store.database import Queries


class Followed(NamedTuple):
    """A parent's run is news to its follower if it ends later than this, and has a higher id."""

    at: float
    after_id: int = 0


class ChainProgress(Queries):
    """For each job with `after` or its kin, by parent."""

    def get(self, key: str) -> dict[str, Followed]:
        query = "SELECT parent, at, after_id FROM chain_progress WHERE job_key = ?"
        return {parent: Followed(*rest) for parent, *rest in self._db.execute(query, key)}

    def save(self, key: str, progress: Mapping[str, Followed]) -> None:
        self._db.execute("DELETE FROM chain_progress WHERE job_key = ?", key)
        for parent, how_far in progress.items():
            self._db.execute(
                "INSERT INTO chain_progress VALUES (?, ?, ?, ?)", key, parent, *how_far
            )

    def keep_only(self, keys: Collection[str]) -> None:
        for key in set(self._db.column("SELECT job_key FROM chain_progress")).difference(keys):
            self.save(key, {})


class TriggerMarks(Queries):
    """Each job's last triggered run, and when a gate last skipped one.

    Skips in a row share one record in the history, which cannot say either of these.
    """

    def note_queued(self, run: Run, event: Mapping[str, str]) -> None:
        statement = """INSERT INTO trigger_marks (job_key, run, event) VALUES (?1, ?2, ?3)
                       ON CONFLICT (job_key) DO UPDATE SET run = ?2, event = ?3"""
        self._db.execute(statement, run.job_key, run.id, dict(event))

    def note_gated(self, key: str, now: float) -> None:
        self._db.execute("UPDATE trigger_marks SET gated_at = ? WHERE job_key = ?", now, key)

    def gated_since(self, moment: float) -> list[Run]:
        """A stand-in for each triggered run whose gates have been at work since that moment."""
        query = "SELECT job_key, run, event FROM trigger_marks WHERE gated_at >= ?"
        return [
            Run(id=id, job=key, event=json.loads(event), started_at=moment, outcome=Outcome.SKIPPED)
            for key, id, event in self._db.execute(query, moment)
        ]
