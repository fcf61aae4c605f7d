"""What a claudecron task says and its job file does not. It never changes how a job runs."""

from dataclasses import replace
from typing import NamedTuple

from claude_cron.model.job import Job
from claude_cron.store.database import Queries


class Parents(NamedTuple):
    """The jobs in a field such as `after_any`, by which task asked for the link."""

    own: list[str]
    by_handler: list[str]  # their `on_success` or `on_failure` names this job

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.own, *self.by_handler]))


Links = dict[str, Parents]  # by field


class Tasks(Queries):
    def created_at(self, name: str) -> float | None:
        query = "SELECT created_at FROM tasks WHERE job_key = ?"
        return next(iter(self._db.column(query, name)), None)

    def note_creation(self, name: str, moment: float) -> None:
        self._db.execute("REPLACE INTO tasks VALUES (?, ?)", name, moment)

    def parents(self, job: Job, field: str) -> Parents:
        """The file says which links there are. One that is not noted here is the job's own."""
        names = getattr(job, field)
        query = "SELECT parent, is_own FROM task_links WHERE job_key = ? AND field = ?"
        is_own = dict(self._db.execute(query, job.name, field)) if names else {}
        own = [name for name in names if is_own.get(name, True)]
        return Parents(own, [name for name in names if name in is_own])

    def note_parents(self, name: str, links: Links) -> None:
        for field, parents in links.items():
            self._db.execute("DELETE FROM task_links WHERE job_key = ? AND field = ?", name, field)
            for parent in parents.by_handler:
                values = name, field, parent, parent in parents.own
                self._db.execute("REPLACE INTO task_links VALUES (?, ?, ?, ?)", *values)

    def forget_parent(self, parent: str) -> None:
        self._db.execute("DELETE FROM task_links WHERE parent = ?", parent)

    def without_handlers(self, job: Job) -> Job:
        """The job, less the links that belong to other tasks."""
        if not job.after_any:
            return job
        return replace(job, after_any=tuple(self.parents(job, "after_any").own))
