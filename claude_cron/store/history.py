"""Every run, and the lines of its log, in SQLite."""

import json
import os
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from claude_cron.model.errors import UserError
from claude_cron.model.outcome import Cause, Outcome
from claude_cron.model.run import CallResult, Run, ToolCall, Usage
from claude_cron.store.base import create_base
from claude_cron.store.migrations import MIGRATIONS
from claude_cron.system.files import open_private

_COLUMNS = [field.name for field in fields(Run)]
CUT_OFF = (
    "cut off: claude-cron was killed, the machine went down, or the disk was too full for its "
    "outcome; check what it left half done"
)


class Line(NamedTuple):
    id: int
    at: float
    text: str


class History:
    def __init__(self, base: Path) -> None:
        self.path = base / "history.db"

    def save(self, run: Run) -> None:
        """Add the run, or bring its row up to date."""
        values = [_to_column(getattr(run, column)) for column in _COLUMNS]
        updates = ", ".join(f"{column} = excluded.{column}" for column in _COLUMNS[1:])
        statement = (
            f"INSERT INTO runs ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(values))}) "
            f"ON CONFLICT (id) DO UPDATE SET {updates}"
        )
        added = self.db.execute(statement, values).lastrowid
        run.id = run.id or added

    def add_line(self, run_id: int, text: str) -> None:
        statement = "INSERT INTO lines (run, at, text) VALUES (?, ?, ?)"
        self.db.execute(statement, (run_id, time.time(), _to_column(text)))

    def lines(self, run_id: int, after: int = 0) -> Iterator[Line]:
        query = "SELECT id, at, text FROM lines WHERE run = ? AND id > ? ORDER BY id"
        return map(Line._make, self.db.execute(query, (run_id, after)))

    def last_line(self) -> int:
        return int(self.db.execute("SELECT coalesce(max(id), 0) FROM lines").fetchone()[0])

    def runs_with_lines(self, after: int, job: str | None) -> dict[int, int]:
        """The runs that have written a line since that one, each with its last."""
        query = """SELECT run, max(lines.id) FROM lines NOT INDEXED CROSS JOIN runs ON runs.id = run
                   WHERE lines.id > ? AND job = coalesce(?, job) GROUP BY run"""
        return dict(self.db.execute(query, (after, job)))

    def get(self, run_id: int) -> Run | None:
        return next(self.select("WHERE id = ?", run_id), None)

    def latest(self, limit: int, job: str | None = None, ran: bool = False) -> Iterator[Run]:
        """The newest records, oldest first. With `ran`, only those of runs that started."""
        which, values = ("AND job = ?", [job]) if job else ("", [])
        others = "'queued', 'skipped', 'missed'" if ran else "'queued'"
        newest = (
            f"SELECT id FROM runs WHERE outcome NOT IN ({others}) {which} ORDER BY id DESC LIMIT ?"
        )
        return self.select(f"WHERE id IN ({newest}) ORDER BY id", *values, limit)

    def select(self, clauses: str, *values: object) -> Iterator[Run]:
        rows = self.db.execute(f"SELECT {', '.join(_COLUMNS)} FROM runs {clauses}", values)
        return map(_to_run, rows)

    def recent_outcomes(self, job: str, limit: int) -> list[tuple[int, Outcome]]:
        """Newest first, each with its run's id, and without skips."""
        query = """SELECT id, outcome FROM runs WHERE job = ?
                   AND outcome NOT IN ('queued', 'skipped') ORDER BY id DESC LIMIT ?"""
        return [(id, Outcome(outcome)) for id, outcome in self.db.execute(query, (job, limit))]

    def cost_since(self, job: str, moment: float) -> float:
        """Of the job's runs that are over."""
        query = """SELECT total(cost_usd) FROM runs INDEXED BY runs_by_time
                   WHERE started_at >= ? AND job = ? AND outcome != 'running'"""
        return float(self.db.execute(query, (moment, job)).fetchone()[0])

    def total_cost_since(self, moment: float) -> float:
        """Of all runs, with what those that are under way have cost so far."""
        query = """SELECT total(cost_usd) FROM runs WHERE started_at >= ?1
                   UNION ALL SELECT total(cost_usd) FROM runs
                   WHERE outcome = 'running' AND +started_at < ?1"""
        return sum(float(cost) for (cost,) in self.db.execute(query, (moment,)))

    def unfinished(self) -> list[tuple[str, str]]:
        """The job and the owner of each run that is under way, or was when its owner died."""
        return self.db.execute("SELECT job, owner FROM runs WHERE outcome = 'running'").fetchall()

    def mark_cut_off(self, owner: str) -> None:
        self.db.execute(
            """UPDATE runs SET outcome = 'failed', cause = ?, reason = ?, duration_s =
                   coalesce((SELECT max(at) FROM lines WHERE run = runs.id) - started_at, 0)
               WHERE outcome = 'running' AND owner = ?""",
            (Cause.CUT_OFF, CUT_OFF, owner),
        )

    def prune(self, before: float) -> None:
        self.db.execute(
            "DELETE FROM runs WHERE started_at < ?1 AND started_at + duration_s < ?1"
            " AND outcome NOT IN ('running', 'queued')",
            (before,),
        )

    @cached_property
    def db(self) -> sqlite3.Connection:
        if not self.path.exists():
            create_base(self.path.parent)
            os.close(open_private(self.path))
        db = sqlite3.connect(self.path, timeout=10, isolation_level=None)
        db.executescript("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")
        db.execute("PRAGMA cache_size = 64")  # pages; a loop's would slowly fill with old runs
        if _version(db) != len(MIGRATIONS):
            self._migrate(db)
        return db

    def _migrate(self, db: sqlite3.Connection) -> None:
        if _version(db) > len(MIGRATIONS):
            raise UserError(f"{self.path} was written by a newer claude-cron; upgrade this one")
        with db:
            db.execute("BEGIN IMMEDIATE")
            for migration in MIGRATIONS[_version(db) :]:
                for statement in migration.split(";"):
                    db.execute(statement)
            db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
        db.execute("PRAGMA journal_mode = WAL")


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _to_column(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # JSON can carry half a surrogate pair
    return json.dumps(value) if isinstance(value, list | tuple | dict) else value


def _to_run(row: tuple[Any, ...]) -> Run:
    run = dict(zip(_COLUMNS, row, strict=True))
    run["outcome"] = Outcome(run["outcome"])
    run["cause"] = Cause(run["cause"]) if run["cause"] else None
    run["warnings"] = json.loads(run["warnings"])
    run["event"] = json.loads(run["event"])
    run["usage"] = Usage(*json.loads(run["usage"]))
    run["tools"] = [
        ToolCall(name, detail, at, duration, CallResult(result))
        for name, detail, at, duration, result in json.loads(run["tools"])
    ]
    return Run(**run)
