"""The `workplaces` table: each job that has a worktree or a task list, for the morning after."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from claude_cron.model.job import LOOP_PREFIX, Job
from claude_cron.store.database import Queries

# What a check needs when the loop or the job's file is gone.
_OPTIONS = (
    *("worktree", "setup", "verify", "maximize", "minimize", "tasks"),
    *("timeout", "stall_timeout"),
)


class WorkplaceRow(NamedTuple):
    job_key: str
    repository: str  # the git directory; empty without a worktree
    job: str
    workdir: str
    options: dict[str, Any]
    used_at: float
    reviewed_at: float = 0

    def as_job(self) -> Job:
        loop_id = self.job_key.removeprefix(LOOP_PREFIX) if self.job_key != self.job else ""
        return Job(prompt="", name=self.job, workdir=self.workdir, loop_id=loop_id, **self.options)


class Workplaces(Queries):
    def note(self, job: Job, repository: str, now: float, redact: Callable[[str], str]) -> None:
        options = {key: getattr(job, key) for key in _OPTIONS}
        options |= {key: redact(text) for key, text in options.items() if isinstance(text, str)}
        statement = """INSERT INTO workplaces VALUES (?1, ?2, ?3, ?4, ?5, ?6, 0)
                       ON CONFLICT DO UPDATE
                       SET job = ?3, workdir = ?4, options = ?5, used_at = ?6"""
        self._db.execute(statement, job.key, repository, job.name, job.workdir, options, now)

    def all(self) -> list[WorkplaceRow]:
        rows = map(WorkplaceRow._make, self._db.execute("SELECT * FROM workplaces ORDER BY job"))
        return [row._replace(options=json.loads(str(row.options))) for row in rows]

    def mark_reviewed(self, row: WorkplaceRow, now: float) -> None:
        statement = "UPDATE workplaces SET reviewed_at = ? WHERE job_key = ? AND repository = ?"
        self._db.execute(statement, now, row.job_key, row.repository)

    def prune(self, before: float) -> None:
        has_work = "EXISTS (SELECT 1 FROM work WHERE job_key = workplaces.job_key)"
        self._db.execute(f"DELETE FROM workplaces WHERE used_at < ? AND NOT {has_work}", before)
