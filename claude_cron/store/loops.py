"""The `loops` table: a row for each loop that runs, and for the last of each that has ended.

A loop keeps its state in memory, so that it can go on when the disk is full. Its row is how other
processes find it, and where they leave their requests for it.
"""

import json

from claude_cron.model.job import LOOP_PREFIX, Job
from claude_cron.model.loop import LoopRecord, LoopSpec
from claude_cron.store.database import Queries, marks

_COLUMNS = "owner, job_key, job, workdir, " + ", ".join(LoopRecord._fields[4:])
_TABLES_OF_A_LOOP = "probes", "alerts", "job_targets"


class Loops(Queries):
    def add(self, loop: LoopRecord, spec: LoopSpec | None) -> None:
        """A single run has no spec, and leaves an ended loop's row in place."""
        if spec:
            self._db.execute("DELETE FROM loops WHERE job_key = ? AND is_over", loop.key)
        statement = f"INSERT INTO loops ({_COLUMNS}, spec) VALUES ({marks(len(loop) + 1)})"
        self._db.execute(statement, *loop, spec and spec._asdict())

    def get(self, owner: str) -> LoopRecord | None:
        return next(iter(self._select("owner = ?", owner)), None)

    def running(self) -> list[LoopRecord]:
        """Those that have not said that they are over. Their process may have been killed."""
        return self._select("NOT is_over")

    def all(self) -> list[LoopRecord]:
        return self._select("1")

    def spec(self, loop: LoopRecord) -> LoopSpec:
        stored = self._db.value("SELECT spec FROM loops WHERE owner = ?", loop.owner)
        spec = LoopSpec(**json.loads(stored))
        return spec._replace(claude_args=tuple(spec.claude_args))

    def note_next_run(self, owner: str, next_at: float | None, waits_for: str) -> None:
        statement = "UPDATE loops SET next_at = ?, waits_for = ? WHERE owner = ?"
        self._db.execute(statement, next_at, waits_for, owner)

    def set_paused(self, owner: str, is_paused: bool) -> None:
        self._db.execute("UPDATE loops SET is_paused = ? WHERE owner = ?", is_paused, owner)

    def stop_after_run(self, owner: str) -> None:
        self._db.execute("UPDATE loops SET stops_after_run = 1 WHERE owner = ?", owner)

    def mark_over(self, owner: str) -> bool:
        """Returns False if that had been done already. The row of a single run is deleted."""
        statement = "UPDATE loops SET is_over = 1 WHERE owner = ? AND NOT is_over"
        was_running = self._db.execute(statement, owner).rowcount
        self._db.execute("DELETE FROM loops WHERE owner = ? AND interval IS NULL", owner)
        return bool(was_running)

    def prune(self) -> list[str]:
        """Delete the loops whose ending is gone. Returns the keys of which no run is left."""
        is_old = "is_over AND owner NOT IN (SELECT owner FROM endings)"
        self._db.execute(f"DELETE FROM loops WHERE {is_old}")
        known = " UNION ".join(f"SELECT job_key FROM {table}" for table in _TABLES_OF_A_LOOP)
        query = f"""SELECT job_key FROM ({known}) AS known WHERE job_key GLOB '{LOOP_PREFIX}*'
                    AND job_key NOT IN (SELECT job_key FROM loops)
                    AND NOT EXISTS (SELECT 1 FROM runs WHERE job_key = known.job_key)"""
        return self._db.column(query)

    def adopt_from_first_release(self, job: Job, is_named: bool) -> None:
        """Release 0.1.0 knew a loop only by its name. Take over what it stored for this one."""
        old_key = LOOP_PREFIX + job.name
        query = """SELECT text FROM runs CROSS JOIN lines ON run = runs.id
                   WHERE job_key = ? AND workdir = ? AND kind = 'prompt'
                   ORDER BY runs.id DESC LIMIT 1"""
        logged = self._db.value(query, old_key, job.workdir)
        # Variables were filled in before it was logged, and a long one was cut short.
        start = job.prompt.partition("{{")[0][:10_000]
        if logged is None or not (is_named or logged.startswith(start)):
            return
        statement = "UPDATE runs SET job_key = ? WHERE job_key = ? AND workdir = ?"
        self._db.execute(statement, job.key, old_key, job.workdir)
        for table, columns in (
            ("probes", "source, digest, text"),
            ("alerts", "target, kind, trouble, told_at, times_told"),
        ):
            copies = f"SELECT ?, {columns} FROM {table} WHERE job_key = ?"
            self._db.execute(f"INSERT OR IGNORE INTO {table} {copies}", job.key, old_key)

    def _select(self, condition: str, *values: object) -> list[LoopRecord]:
        query = f"SELECT {_COLUMNS} FROM loops WHERE {condition} ORDER BY job, workdir, started_at"
        return list(map(LoopRecord._make, self._db.execute(query, *values)))
