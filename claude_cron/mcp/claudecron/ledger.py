"""What a task says and its job file does not. It never changes how a job runs."""

import json
from dataclasses import replace
from typing import NamedTuple

from claude_cron.model.job import Job
from claude_cron.store.agenda import Agenda

CREATED = "task created"


class Parents(NamedTuple):
    """The jobs in a field such as `after_any`, by which task asked for the link."""

    own: list[str]
    by_handler: list[str]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.own, *self.by_handler]))


Links = dict[str, Parents]  # by field


class Ledger:
    def __init__(self, agenda: Agenda) -> None:
        self._agenda = agenda

    def created_at(self, name: str) -> float | None:
        return float(moment) if (moment := self._agenda.recall(name, CREATED)) else None

    def note_creation(self, name: str, moment: float) -> None:
        self._agenda.remember(name, CREATED, repr(moment))

    def parents(self, job: Job, key: str) -> Parents:
        """The file says which links there are. One that nobody has noted is the job's own."""
        names = getattr(job, key)
        memo = names and self._agenda.recall(job.name, f"task {key}")
        noted = Parents(*json.loads(memo or "[[], []]"))
        own = [name for name in names if name in noted.own or name not in noted.by_handler]
        return Parents(own, [name for name in names if name in noted.by_handler])

    def note_parents(self, name: str, links: Links) -> None:
        for key, parents in links.items():
            memo = json.dumps(parents) if parents.by_handler else None
            self._agenda.remember(name, f"task {key}", memo)

    def without_handlers(self, job: Job) -> Job:
        """The job, less the links that belong to other tasks."""
        if not job.after_any:
            return job
        return replace(job, after_any=tuple(self.parents(job, "after_any").own))
