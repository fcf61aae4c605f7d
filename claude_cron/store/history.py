"""The `runs` table. Each query is written to read no more rows than it needs."""

import json
from collections.abc import Collection, Iterator
from dataclasses import fields
from typing import Any, NamedTuple

from claude_cron.model.changes import Changes
from claude_cron.model.outcome import RETRYABLE, Cause, Outcome
from claude_cron.model.run import CallResult, Run, ToolCall, Trigger, Usage
from claude_cron.model.tool_use import CallsOfRun
from claude_cron.store.database import Queries, marks

CUT_OFF = (
    "cut off: claude-cron was killed, the machine went down, or the disk was too full for its "
    "outcome; check what it left half done"
)
_COLUMNS = [field.name for field in fields(Run)]
_SAVE = f"""INSERT INTO runs ({", ".join(_COLUMNS)}) VALUES ({marks(len(_COLUMNS))})
    ON CONFLICT (id) DO UPDATE SET {", ".join(f"{c} = excluded.{c}" for c in _COLUMNS[1:])}"""
_NOT_STARTED = "'queued', 'skipped', 'missed'"
_CALL_RESULTS = {result.value: result for result in CallResult}
# DISTINCT would read the whole index; this hops from each key to the next.
_WITH_KEYS = """WITH RECURSIVE keys (key) AS (
    SELECT min(job_key) FROM runs
    UNION ALL
    SELECT (SELECT min(job_key) FROM runs WHERE job_key > key) FROM keys WHERE key IS NOT NULL
)"""


class RunFilter(NamedTuple):
    """Which runs a question is about. The default is all of them."""

    name: str | None = None  # which a job and several loops can share
    workdir: str | None = None
    key: str | None = None

    def condition(self) -> tuple[str, list[str]]:
        """A condition in SQL, and the values for it."""
        wanted = {"job": self.name, "workdir": self.workdir, "job_key": self.key}
        given = {column: value for column, value in wanted.items() if value}
        return " AND ".join(f"{column} = ?" for column in given) or "1", list(given.values())


ALL_RUNS = RunFilter()


class RunCounts(NamedTuple):
    runs: int = 0
    successes: int = 0
    last_started_at: float | None = None


class History(Queries):
    def save(self, run: Run) -> None:
        """Add the run, or bring its row up to date."""
        added = self._db.execute(_SAVE, *(getattr(run, column) for column in _COLUMNS)).lastrowid
        run.id = run.id or added

    def delete(self, run: Run) -> None:
        self._db.execute("DELETE FROM runs WHERE id = ?", run.id)

    def get(self, run_id: int) -> Run | None:
        return next(self.select("WHERE id = ?", run_id), None)

    def select(self, clauses: str, *values: object) -> Iterator[Run]:
        """For the other modules of the store."""
        query = f"SELECT {', '.join(_COLUMNS)} FROM runs {clauses}"
        return map(_to_run, self._db.execute(query, *values))

    def latest(self, limit: int, of: RunFilter = ALL_RUNS, ran: bool = False) -> Iterator[Run]:
        """The newest records, oldest first. With `ran`, only those of runs that started."""
        which, values = of.condition()
        others = _NOT_STARTED if ran else "'queued'"
        newest = f"""SELECT id FROM runs WHERE outcome NOT IN ({others}) AND {which}
                     ORDER BY id DESC LIMIT ?"""
        return self.select(f"WHERE id IN ({newest}) ORDER BY id", *values, limit)

    def newest_first(
        self, of: RunFilter, outcomes: Collection[Outcome], limit: int = -1
    ) -> Iterator[Run]:
        which, values = of.condition()
        clauses = f"WHERE {which} AND outcome IN ({marks(len(outcomes))}) ORDER BY id DESC LIMIT ?"
        return self.select(clauses, *values, *outcomes, limit)

    def last_ended_after(
        self, key: str, outcomes: Collection[Outcome], moment: float, after_id: int = 0
    ) -> Run | None:
        clauses = f"""WHERE job_key = ? AND outcome IN ({marks(len(outcomes))})
                      AND started_at + duration_s > ? AND id > ? ORDER BY id DESC LIMIT 1"""
        return next(self.select(clauses, key, *outcomes, moment, after_id), None)

    def record_before(self, run: Run) -> Run | None:
        clauses = "WHERE job_key = ? AND id < ? ORDER BY id DESC LIMIT 1"
        return next(self.select(clauses, run.job_key, run.id), None)

    def attempt_before(self, run: Run) -> Run | None:
        """The failed run that this one tries again."""
        earlier = self.newest_first(RunFilter(key=run.job_key), RETRYABLE)
        wanted = run.attempt - 1, run.event
        return next((each for each in earlier if (each.attempt, each.event) == wanted), None)

    def first_started_at(self, key: str) -> float | None:
        query = "SELECT started_at FROM runs WHERE job_key = ? ORDER BY id LIMIT 1"
        return next(iter(self._db.column(query, key)), None)

    def recent_outcomes(self, key: str, limit: int) -> list[tuple[int, Outcome]]:
        """Newest first, each with its run's id, and without skips."""
        query = """SELECT id, outcome FROM runs WHERE job_key = ?
                   AND outcome NOT IN ('queued', 'skipped') ORDER BY id DESC LIMIT ?"""
        return [(id, Outcome(outcome)) for id, outcome in self._db.execute(query, key, limit)]

    def since(self, moment: float, of: RunFilter) -> list[Run]:
        """The records that reach into the time since that moment, oldest first."""
        which, values = of.condition()
        # One that began earlier is among its job's last few: a run, and the skips that it caused.
        earlier = f"""{_WITH_KEYS} SELECT id FROM keys CROSS JOIN runs ON id IN (
            SELECT id FROM runs WHERE job_key = key AND +started_at < ?1
            ORDER BY id DESC LIMIT 5)"""
        reaching = f"id IN ({earlier}) AND (outcome = 'running' OR started_at + duration_s >= ?1)"
        return [
            run
            for period in (reaching, "started_at >= ?1")
            for run in self.select(
                f"WHERE {period} AND outcome != 'queued' AND {which} ORDER BY started_at",
                moment,
                *values,
            )
        ]

    def active_since(self, moment: float) -> list[Run]:
        """The runs that go on, or have ended or logged a line since that recent moment."""
        ended = f"""{_WITH_KEYS} SELECT id FROM keys CROSS JOIN runs ON id IN (
            SELECT id FROM runs WHERE job_key = key AND +outcome NOT IN ({_NOT_STARTED})
            ORDER BY id DESC LIMIT 2) WHERE started_at + duration_s >= ?1"""
        last_lines = "SELECT run, at FROM lines ORDER BY id DESC LIMIT 200"
        logged = f"SELECT run FROM ({last_lines}) WHERE at >= ?1"
        running = "SELECT id FROM runs WHERE outcome = 'running'"
        return list(self.select(f"WHERE id IN ({ended} UNION {logged} UNION {running})", moment))

    def first_open_id(self) -> int:
        """All the runs before this id are over."""
        query = """SELECT min(id) FROM (SELECT coalesce(max(id), 0) + 1 AS id FROM runs
                   UNION ALL SELECT id FROM runs WHERE outcome = 'queued'
                   UNION ALL SELECT id FROM runs WHERE outcome = 'running')"""
        return int(self._db.value(query))

    def last_id(self) -> int:
        """The highest that has ever been given out."""
        return int(self._db.value("SELECT seq FROM sqlite_sequence WHERE name = 'runs'") or 0)

    def keys_with_ended_runs(self, from_id: int) -> set[str]:
        query = "SELECT job_key FROM runs WHERE id >= ? AND outcome NOT IN ('queued', 'running')"
        return set(self._db.column(query, from_id))

    def loop_folders(self, name: str) -> list[str]:
        """The folders in which a loop of this name has run."""
        query = "SELECT DISTINCT workdir FROM runs WHERE job = ? AND job_key != job"
        return self._db.column(query, name)

    def counts(self, of: RunFilter, outcomes: Collection[Outcome]) -> dict[str, RunCounts]:
        """By job key. Runs from before a task was created were another's, of the same name."""
        which, values = of.condition()
        query = f"""SELECT job_key, count(*), sum(outcome = 'ok'), max(started_at)
                    FROM runs LEFT JOIN tasks USING (job_key)
                    WHERE {which} AND outcome IN ({marks(len(outcomes))})
                    AND started_at >= coalesce(created_at, 0) GROUP BY job_key"""
        return {key: RunCounts(*rest) for key, *rest in self._db.execute(query, *values, *outcomes)}

    def tool_calls(self, of: RunFilter) -> Iterator[CallsOfRun]:
        which, values = of.condition()
        rows = self._db.execute(
            f"SELECT id, tools FROM runs WHERE {which} AND tools != '[]'", *values
        )
        return ((run_id, json.loads(tools)) for run_id, tools in rows)

    def cost_between(self, key: str, start: float, end: float) -> float:
        """What the job's runs have cost, of those that are over."""
        query = """SELECT total(cost_usd) FROM runs INDEXED BY runs_by_time
                   WHERE started_at >= ? AND started_at < ?
                   AND job_key = ? AND outcome != 'running'"""
        return float(self._db.value(query, start, end, key))

    def total_cost_between(self, start: float, end: float) -> float:
        """What all runs have cost, with those that are under way."""
        query = """SELECT total(cost_usd) FROM runs WHERE started_at >= ?1 AND started_at < ?2
                   UNION ALL SELECT total(cost_usd) FROM runs
                   WHERE outcome = 'running' AND +started_at < ?1"""
        return float(sum(self._db.column(query, start, end)))

    def unfinished(self) -> list[tuple[str, str]]:
        """The job key and the owner of each run that is under way, or was when its owner died."""
        query = "SELECT job_key, owner FROM runs WHERE outcome = 'running'"
        return self._db.execute(query).fetchall()

    def note_changes(self, run_id: int, changes: Changes, work: str) -> None:
        """For a run that was cut off before it could tell them."""
        self._db.execute(
            "UPDATE runs SET changes = ?, work = ? WHERE id = ?", changes, work, run_id
        )

    def running(self) -> Iterator[Run]:
        return self.select("WHERE outcome = 'running'")

    def longest_good_run(self, key: str, among_last: int) -> float:
        query = """SELECT max(duration_s) FROM (SELECT duration_s FROM runs
                   WHERE job_key = ? AND outcome = 'ok' ORDER BY id DESC LIMIT ?)"""
        return float(self._db.value(query, key, among_last) or 0)

    def mark_cut_off(self, owner: str) -> None:
        statement = """UPDATE runs SET outcome = 'failed', cause = ?, reason = ?, duration_s =
                       coalesce((SELECT max(at) FROM lines WHERE run = runs.id) - started_at, 0)
                       WHERE outcome = 'running' AND owner = ?"""
        self._db.execute(statement, Cause.CUT_OFF, CUT_OFF, owner)

    def prune(self, before: float) -> None:
        """Work that awaits review stays. So does the newest, or its id could be given out again."""
        needed = """SELECT run FROM work WHERE state IN ('kept', 'interrupted')
                    OR (task_result IN ('done', 'blocked') AND NOT is_settled)
                    UNION SELECT coalesce(max(run), 0) FROM work WHERE repository != '' """
        statement = f"""DELETE FROM runs WHERE started_at < ?1 AND started_at + duration_s < ?1
                        AND outcome NOT IN ('running', 'queued') AND id NOT IN ({needed})"""
        self._db.execute(statement, before)


def _to_run(row: tuple[Any, ...]) -> Run:
    run = dict(zip(_COLUMNS, row, strict=True))
    run["outcome"], run["trigger"] = Outcome(run["outcome"]), Trigger(run["trigger"])
    run["cause"] = Cause(run["cause"]) if run["cause"] else None
    run["warnings"] = json.loads(run["warnings"])
    run["event"] = json.loads(run["event"])
    run["usage"] = Usage(*json.loads(run["usage"]))
    run["changes"] = run["changes"] and Changes.from_stored(json.loads(run["changes"]))
    run["tools"] = _to_calls(run["tools"])
    return Run(**run)


def _to_calls(stored: str) -> list[ToolCall]:
    return [
        ToolCall(name, detail, at, duration, _CALL_RESULTS[result])
        for name, detail, at, duration, result in json.loads(stored)
    ]
