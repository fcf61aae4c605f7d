"""The `work` table: what each run has changed, and what has become of that."""

import json
from collections.abc import Collection
from dataclasses import fields
from itertools import takewhile
from typing import Any

from claude_cron.model.changes import Changes
from claude_cron.model.work import CheckResult, TaskResult, Work, WorkState
from claude_cron.store.database import Queries, marks

LONGEST_PATCH = 200_000
_NAMES = [field.name for field in fields(Work)]
_COLUMNS = ", ".join(f'"{name}"' for name in _NAMES)
# Without a row in `runs`, as after the history was replaced, there is nothing to add to.
_SAVE = f"""INSERT INTO work ({_COLUMNS}) SELECT {marks(len(_NAMES))} FROM runs WHERE id = ?1
    ON CONFLICT DO UPDATE SET {", ".join(f'"{n}" = excluded."{n}"' for n in _NAMES[2:])}"""
_OF_A_JOB = "job_key = ? AND repository = ?"


class WorkTable(Queries):
    def save(self, work: Work, patch: str | None = None) -> None:
        with self._db.transaction():
            self._db.execute(_SAVE, *(getattr(work, name) for name in _NAMES))
            if patch is not None:
                if len(patch) > LONGEST_PATCH:
                    patch = f"{patch[:LONGEST_PATCH]}\n… (the rest of the diff is left out)\n"
                statement = "UPDATE work SET patch = ? WHERE run = ? AND part = ?"
                self._db.execute(statement, patch, work.run, work.part)

    def patch(self, work: Work) -> str:
        query = "SELECT patch FROM work WHERE run = ? AND part = ?"
        return str(self._db.value(query, work.run, work.part) or "")

    def of_run(self, run_id: int) -> list[Work]:
        return self._select("run = ? ORDER BY part", run_id)

    def latest(self, key: str, repository: str, limit: int) -> list[Work]:
        """Oldest first."""
        clauses = f"{_OF_A_JOB} ORDER BY run DESC, part DESC LIMIT ?"
        return self._select(clauses, key, repository, limit)[::-1]

    def in_states(
        self, key: str, repository: str, states: Collection[WorkState], since: float = 0
    ) -> list[Work]:
        """Oldest first."""
        clauses = f"{_OF_A_JOB} AND state IN ({marks(len(states))}) AND at >= ? ORDER BY run, part"
        return self._select(clauses, key, repository, *states, since)

    def of_runs_from(self, run_id: int) -> list[Work]:
        return self._select("run >= ? ORDER BY run, part", run_id)

    def unsettled(self, key: str, repository: str) -> list[Work]:
        """The work whose task is done or blocked, though the user's list does not say so yet."""
        has_result = "task_result IN ('done', 'blocked') AND NOT is_settled"
        return self._select(f"{_OF_A_JOB} AND {has_result} ORDER BY run, part", key, repository)

    def failed_attempts(self, work: Work) -> int:
        """At that work's task, since it was last done or blocked."""
        query = f"""SELECT task_result FROM work WHERE {_OF_A_JOB} AND task = ? AND task_number = ?
                    AND task_result != '' ORDER BY run DESC, part DESC"""
        results = self._db.column(query, work.job_key, work.repository, work.task, work.task_number)
        return len(list(takewhile(lambda result: result == TaskResult.FAILED, results)))

    def _select(self, clauses: str, *values: object) -> list[Work]:
        rows = self._db.execute(f"SELECT {_COLUMNS} FROM work WHERE {clauses}", *values)
        return list(map(_to_work, rows))


def _to_work(row: tuple[Any, ...]) -> Work:
    work = dict(zip(_NAMES, row, strict=True))
    work["state"], work["flags"] = WorkState(work["state"]), json.loads(work["flags"])
    work["changes"] = Changes.from_stored(json.loads(work["changes"]))
    work["check_result"] = CheckResult(work["check_result"])
    work["task_result"] = TaskResult(work["task_result"])
    return Work(**work)
