"""The environment of a `run` target, which is that of its own job.

One courier serves all jobs and loops, so its own environment is any one of theirs. An environment
holds keys, and is never stored. The courier takes it from the process that ran the job instead.
"""

import os
from contextlib import suppress
from pathlib import Path

from claude_cron.model.errors import UserError
from claude_cron.model.job import Job
from claude_cron.model.run import Run
from claude_cron.model.variables import as_environment
from claude_cron.store import lease
from claude_cron.store.history import History
from claude_cron.store.secrets import read_secrets
from claude_cron.system.child_env import MARK
from claude_cron.system.locks import Lock

# These describe the user's login, and belong to no job.
LOGIN_VARIABLES = (
    *("HOME", "USER", "LOGNAME", "SHELL", "PATH", "LANG", "TZ", "TMPDIR"),
    *("XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"),
)


class Environments:
    """What each run has inherited, kept in memory for as long as its deliveries are pending."""

    def __init__(self, base: Path, history: History, starter: int) -> None:
        self._base, self._history = base, history
        self._starter = starter  # the process whose environment the courier has
        self._by_run: dict[int | None, dict[str, str]] = {}

    def gather(self, run_ids: set[int]) -> None:
        """Keep those of these runs, and no others. A run's process may soon be gone."""
        self._by_run = {each: env for each, env in self._by_run.items() if each in run_ids}
        for run_id in run_ids:
            if run_id not in self._by_run and (run := self._history.get(run_id)):
                self._by_run[run_id] = self._find(run)

    def of(self, run: Run) -> dict[str, str]:
        return self._by_run.get(run.id, {})

    def _find(self, run: Run) -> dict[str, str]:
        import psutil

        owner = int(run.owner.partition("-")[0] or 0)
        if owner == self._starter:
            return dict(os.environ)
        with suppress(psutil.Error):
            if owner and lease.is_alive(self._base, run.owner):
                return psutil.Process(owner).environ()
        with suppress(psutil.Error):
            if not run.from_flags and (daemon := Lock.of_daemon(self._base).holder()):
                return psutil.Process(daemon).environ()
        return {name: os.environ[name] for name in LOGIN_VARIABLES if name in os.environ}


def for_target(inherited: dict[str, str], run: Run, job: Job | None, base: Path) -> dict[str, str]:
    """What the run inherited, with its variables, and its job's `env` and `secrets`."""
    env = inherited | as_environment(run, job)
    if job:
        env |= job.env
        for name in job.secrets:
            with suppress(UserError):  # that it is missing may be the very news
                env |= read_secrets(base, [name])
    return env | {"CLAUDE_CRON_JOB": run.job, MARK: ""}
