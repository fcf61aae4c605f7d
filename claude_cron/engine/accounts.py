"""Tells the daemon which account a job uses. That is in the job's folder, which may hang."""

import math
import os
import time
from collections.abc import Callable

from claude_cron.claude.payer import account_of
from claude_cron.model.job import Job
from claude_cron.system.approach import approach
from claude_cron.system.folder_tasks import FolderTasks, Steps, Task
from claude_cron.system.reactor import Reactor

LONGEST_WAIT, PATIENT_AGAIN = 0.2, 2


class AccountFinder:
    def __init__(self, reactor: Reactor, on_late_answer: Callable[[], None]) -> None:
        self._tasks, self._on_late_answer = FolderTasks(reactor, self._hear), on_late_answer
        self._waited_at = -math.inf  # the last time that it was in vain
        self._late: dict[str, Task[str]] = {}  # by job
        self._answers: dict[str, str] = {}  # to those, until they are asked for

    def account_of(self, job: Job) -> str | None:
        """None while its folder has not answered."""
        if job.key in self._answers or job.key in self._late:
            return self._answers.pop(job.key, None)
        task = self._tasks.start(_look_up(job))
        if time.monotonic() > self._waited_at + PATIENT_AGAIN:  # many jobs can share a dead mount
            self._tasks.wait(lambda: task.is_done, LONGEST_WAIT)
            if task.is_done:
                return task.result()
            self._waited_at = time.monotonic()
        self._late[job.key] = task
        return None

    def _hear(self) -> None:
        if done := [key for key, task in self._late.items() if task.is_done]:
            self._answers |= {key: self._late.pop(key).result() for key in done}
            self._on_late_answer()


def _look_up(job: Job) -> Steps[str]:
    yield from approach(job.workdir)
    return account_of(job, os.environ)
