"""`after`, `after_any` and `after_failure`: runs that follow other jobs' runs.

The history says what has ended, so it counts whoever ran it, and whether or not a daemon was up.
Each job remembers how far it has followed each parent, in the transaction that queues its run.
"""

import time
from collections.abc import Callable, Collection, Mapping

from claude_cron.engine.triggers.queueing import offer
from claude_cron.model.chains import broken_chains
from claude_cron.model.events import after_run
from claude_cron.model.job import Job
from claude_cron.model.outcome import Outcome
from claude_cron.model.policy import will_retry
from claude_cron.model.run import Run, Trigger
from claude_cron.model.times import CLOCK_SLACK
from claude_cron.store.job_files import JobFiles
from claude_cron.store.store import Store
from claude_cron.store.triggers import Followed

_FAILURES = Outcome.FAILED, Outcome.TIMEOUT, Outcome.BLOCKED, Outcome.DENIED
_FOLLOWED = Outcome.OK, *_FAILURES


class ChainTrigger:
    def __init__(self, store: Store, log: Callable[[str], None]) -> None:
        self._store, self._files, self._log = store, JobFiles(store.base), log
        self._jobs: Mapping[str, Job] = {}
        self._followers: list[Job] = []
        self._broken: dict[str, str] = {}
        self._open_from = 0  # the runs before this one have ended and been dealt with

    def load(self, jobs: Mapping[str, Job]) -> None:
        """Take all the jobs, paused ones too."""
        broken = broken_chains({name: job.parents for name, job in jobs.items()})
        for name, why in broken.items() - self._broken.items():
            self._log(f"{name}: {why}")
        self._jobs, self._broken, self._open_from = jobs, broken, 0
        self._followers = [
            job for job in jobs.values() if job.parents and job.enabled and job.name not in broken
        ]
        # What ends while a follower is paused is not caught up.
        self._store.chains.keep_only(
            {job.key for job in jobs.values() if job.parents and job.enabled}
        )

    def attend(self, now: float) -> None:
        if not self._followers:
            return
        open_from = self._store.history.first_open_id()
        ended = self._store.history.keys_with_ended_runs(self._open_from)
        for job in self._followers:
            if not ended.isdisjoint(job.parents):
                with self._store.transaction():
                    self._follow(job, now)
        self._open_from = open_from

    def _follow(self, job: Job, now: float) -> None:
        followed, written = self._store.chains.get(job.key), self._files.written_at(job.name)
        progress = {
            parent: self._by_true_clock(parent, followed.get(parent, Followed(written)))
            for parent in job.parents
        }

        def latest(parents: Collection[str], outcomes: Collection[Outcome]) -> list[Run]:
            history = self._store.history
            runs = (history.last_ended_after(name, outcomes, *progress[name]) for name in parents)
            return list(filter(None, runs))

        causes = latest(job.after, [Outcome.OK])
        if len(causes) < len(job.after):
            causes = []
        causes += latest(job.after_any, [Outcome.OK])
        failed = latest(job.after_failure, _FAILURES)
        causes += [run for run in failed if not will_retry(self._jobs[run.job], run)]
        if causes:
            causes.sort(key=lambda run: run.ended_at)
            event = after_run(causes[-1], self._jobs[causes[-1].job])
            offer(self._store, job, Trigger.AFTER, event, now, causes)
        progress |= {run.job: progress[run.job]._replace(at=run.ended_at) for run in causes}
        if progress != followed:
            self._store.chains.save(job.key, progress)

    def _by_true_clock(self, parent: str, followed: Followed) -> Followed:
        """A clock that was ahead has left times in the future, so only ids can tell what is new."""
        if followed.at <= (now := time.time()) + CLOCK_SLACK:
            return followed
        misdated = self._store.history.last_ended_after(parent, _FOLLOWED, now + CLOCK_SLACK)
        return Followed(0, misdated.id or 0) if misdated else followed._replace(at=now)
