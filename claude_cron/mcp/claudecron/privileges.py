"""What a model may not give a job, unless the user has started the server to allow it."""

import re
from collections.abc import Iterable

from claude_cron.claude.program import has_flag
from claude_cron.model.errors import UserError
from claude_cron.model.job import Job
from claude_cron.model.options import JobType
from claude_cron.model.target import TargetKind

_BYPASSING_FLAGS = "--dangerously-skip-permissions", "--allow-dangerously-skip-permissions"
# With these, Claude Code would read other settings, or be another program.
_REDIRECTING = re.compile(r"HOME|PATH|CLAUDE_CONFIG_DIR|CLAUDE_CODE_MANAGED_\w+")


class Guard:
    """Protects the jobs that have a privilege, and those whose output reaches one by a chain."""

    def __init__(self, jobs: Iterable[Job], allow_privileged: bool) -> None:
        self._allow_privileged = allow_privileged
        self._feeds: dict[str, str] = {}
        followers = {job.name: job for job in jobs if job.parents}
        for job in followers.values():
            what = _privilege(job)
            parents = list(job.parents) if what else []
            while parents:
                if (name := parents.pop()) not in self._feeds:
                    self._feeds[name] = f"a say in {job.name}, which follows it and has {what}"
                    parents += followers[name].parents if name in followers else ()

    def check(self, job: Job, verb: str = "has") -> None:
        if self._allow_privileged:
            return
        if what := _privilege(job) or self._feeds.get(job.name):
            remedy = "edit its file, or start `claude-cron mcp` with --allow-privileged"
            raise UserError(f"{job.name} {verb} {what}; that is up to the user, who can {remedy}")


def _privilege(job: Job) -> str | None:
    arguments = job.claude_args
    modes = [job.permission_mode, *(word.removeprefix("--permission-mode=") for word in arguments)]
    sent = (
        job.heartbeat,
        [each for each in job.notify or () if each.kind in (TargetKind.URL, TargetKind.WEBHOOK)],
    )
    found = {
        "bypassPermissions": "bypassPermissions" in modes or has_flag(arguments, *_BYPASSING_FLAGS),
        "secrets": job.secrets or "${" in repr(sent),
        "manage_jobs": job.manage_jobs,
        "use_credits": job.use_credits,
        "its own settings or claude program, which may set bypassPermissions": job.type
        is JobType.CLAUDE
        and (
            has_flag(arguments, "--settings")
            or job.claude != "claude"
            or any(map(_REDIRECTING.fullmatch, job.env))
        ),
    }
    return next((name for name, has in found.items() if has), None)
