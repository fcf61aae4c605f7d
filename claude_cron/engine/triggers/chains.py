"""`after`, `after_any` and `after_failure`: runs that follow other jobs' runs.

The history says what has ended, so it counts whoever ran it, and whether or not a daemon was up.
Each job remembers how far it has followed each parent, in the transaction that queues its run.
"""

import json
from collections.abc import Callable, Mapping

from claude_cron.engine.triggers.queueing import offer
from claude_cron.model.chains import broken_chains
from claude_cron.model.events import after_run
from claude_cron.model.job import Job
from claude_cron.model.run import Run
from claude_cron.store.agenda import Agenda
from claude_cron.store.job_files import JobFiles

_FAILURES = "'failed', 'timeout', 'blocked', 'denied'"
_FOLLOWED = "followed"


class ChainTrigger:
    def __init__(self, files: JobFiles, agenda: Agenda, log: Callable[[str], None]) -> None:
        self._files, self._agenda, self._log = files, agenda, log
        self._jobs: Mapping[str, Job] = {}
        self._followers: list[Job] = []
        self._broken: dict[str, str] = {}
        self._open_from = 0  # the runs before this one have ended and been dealt with

    def load(self, jobs: Mapping[str, Job]) -> None:
        """All the jobs, paused ones too."""
        broken = broken_chains({name: job.parents for name, job in jobs.items()})
        for name, why in broken.items() - self._broken.items():
            self._log(f"{name}: {why}")
        self._jobs, self._broken, self._open_from = jobs, broken, 0
        self._followers = [
            job for job in jobs.values() if job.parents and job.enabled and job.name not in broken
        ]
        query = "SELECT job FROM memos WHERE key = ?"
        remembering = self._agenda.history.db.execute(query, (_FOLLOWED,))
        following = {job.name for job in jobs.values() if job.parents and job.enabled}
        for name in {name for (name,) in remembering} - following:
            self._agenda.remember(name, _FOLLOWED, None)  # a pause is not caught up

    def attend(self, now: float) -> None:
        if not self._followers:
            return
        db = self._agenda.history.db
        (open_from,) = db.execute(
            """SELECT min(id) FROM (SELECT coalesce(max(id), 0) + 1 AS id FROM runs
               UNION ALL SELECT id FROM runs WHERE outcome = 'queued'
               UNION ALL SELECT id FROM runs WHERE outcome = 'running')"""
        ).fetchone()
        query = "SELECT job FROM runs WHERE id >= ? AND outcome NOT IN ('queued', 'running')"
        ended = {name for (name,) in db.execute(query, (self._open_from,))}
        for job in self._followers:
            if not ended.isdisjoint(job.parents):
                with self._agenda.transaction():
                    self._follow(job, now)
        self._open_from = open_from

    def _follow(self, job: Job, now: float) -> None:
        followed = json.loads(self._agenda.recall(job.name, _FOLLOWED) or "{}")
        written = self._files.written_at(job.name)

        def latest(parent: str, outcomes: str = "'ok'") -> Run | None:
            clauses = f"""WHERE job = ? AND outcome IN ({outcomes})
                          AND started_at + duration_s > ? ORDER BY id DESC LIMIT 1"""
            since = followed.get(parent, written)
            return next(self._agenda.history.select(clauses, parent, since), None)

        def is_final(run: Run) -> bool:
            return not run.will_be_retried(self._jobs[run.job])

        every = list(filter(None, map(latest, job.after)))
        causes = every if len(every) == len(job.after) else []
        causes += filter(None, map(latest, job.after_any))
        causes += filter(is_final, filter(None, (latest(p, _FAILURES) for p in job.after_failure)))
        if causes:
            causes.sort(key=lambda run: run.ended_at)
            event = after_run(causes[-1], self._jobs[causes[-1].job])
            offer(self._agenda, job, "after", event, now, causes)
        progress = {parent: followed.get(parent, written) for parent in job.parents}
        progress |= {run.job: run.ended_at for run in causes}
        if progress != followed:
            self._agenda.remember(job.name, _FOLLOWED, json.dumps(progress))
