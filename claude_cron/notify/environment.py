"""The environment of a `run` target, which is that of its own job.

One sender serves all jobs and loops, so its own environment is any one of theirs. An environment
holds keys, and is never stored. The sender takes it from the process that ran the job instead.
"""

import os
from contextlib import suppress
from pathlib import Path

from claude_cron.model.errors import UserError
from claude_cron.model.job import Job
from claude_cron.model.run import Run, pid_of
from claude_cron.model.variables import as_environment
from claude_cron.store import lease
from claude_cron.store.secrets import read_secrets
from claude_cron.system.child_env import MARK
from claude_cron.system.locks import Lock

# These describe the user's login, and belong to no job.
LOGIN_VARIABLES = (
    *("HOME", "USER", "LOGNAME", "SHELL", "PATH", "LANG", "TZ", "TMPDIR"),
    *("XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"),
)


def inherited_by(run: Run, base: Path, starter: int) -> dict[str, str]:
    """The environment of the run's process, or else the nearest thing to it.

    `starter` is the process whose environment the sender has.
    """
    import psutil

    from claude_cron.system.process_info import UNREADABLE

    owner = pid_of(run.owner)
    if owner == starter:
        return dict(os.environ)
    with suppress(*UNREADABLE):
        if owner and lease.is_alive(base, run.owner):
            return psutil.Process(owner).environ()
    with suppress(*UNREADABLE):
        if not run.is_of_loop and (daemon := Lock.of_daemon(base).holder()):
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
