"""What a model may not give a job, unless the user has started the server to allow it."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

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
        self._upstream: dict[str, str] = {}
        followers = {job.name: job for job in jobs if job.parents}
        for job in followers.values():
            what = _privilege(job)
            parents = list(job.parents) if what else []
            while parents:
                if (name := parents.pop()) not in self._upstream:
                    self._upstream[name] = f"a say in {job.name}, which follows it and has {what}"
                    parents += followers[name].parents if name in followers else ()

    def check(self, job: Job, verb: str = "has") -> None:
        if self._allow_privileged:
            return
        if what := _privilege(job) or self._upstream.get(job.name):
            remedy = "edit its file, or start `claude-cron mcp` with --allow-privileged"
            raise UserError(f"{job.name} {verb} {what}; that is up to the user, who can {remedy}")


def _privilege(job: Job) -> str | None:
    if _may_bypass_permissions(job):
        return "bypassPermissions"
    if job.secrets or any("${" in text for text in _urls_and_headers(job)):
        return "secrets"
    if job.manage_jobs:
        return "manage_jobs"
    if job.use_credits:
        return "use_credits"
    if job.type is JobType.CLAUDE and (
        has_flag(job.claude_args, "--settings")
        or job.claude != "claude"
        or any(map(_REDIRECTING.fullmatch, job.env))
    ):
        return "its own settings or claude program, which may set bypassPermissions"
    return None


def _may_bypass_permissions(job: Job) -> bool:
    """Any mention counts, since we cannot be sure how Claude Code pairs flags with values."""
    words = [word.removeprefix("--permission-mode=") for word in job.claude_args]
    is_named = "bypassPermissions" in (job.permission_mode, *words)
    return is_named or has_flag(job.claude_args, *_BYPASSING_FLAGS)


def _urls_and_headers(job: Job) -> Iterator[str]:
    """The texts in which `${NAME}` is replaced by a secret."""
    yield job.heartbeat or ""
    for target in job.notify or ():
        if target.kind in (TargetKind.URL, TargetKind.WEBHOOK):
            yield from chain([target.address], *target.headers)
