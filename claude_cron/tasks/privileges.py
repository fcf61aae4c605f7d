"""What a model may not give a job, unless the user has started the server to allow it."""

import re

from claude_cron.claude.program import has_flag
from claude_cron.core.job import Job

_BYPASSING_FLAGS = "--dangerously-skip-permissions", "--allow-dangerously-skip-permissions"
# With these, Claude Code would read other settings, or be another program.
_REDIRECTING = re.compile(r"HOME|PATH|CLAUDE_CONFIG_DIR|CLAUDE_CODE_MANAGED_\w+")


def privilege(job: Job) -> str | None:
    arguments = job.claude_args
    modes = [job.permission_mode, *(word.removeprefix("--permission-mode=") for word in arguments)]
    sent = (
        job.heartbeat,
        [target for target in job.notify or () if target.kind in ("url", "webhook")],
    )
    found = {
        "bypassPermissions": "bypassPermissions" in modes or has_flag(arguments, *_BYPASSING_FLAGS),
        "secrets": job.secrets or "${" in repr(sent),
        "manage_jobs": job.manage_jobs,
        "its own settings or claude program, which may set bypassPermissions": job.type == "claude"
        and (
            has_flag(arguments, "--settings")
            or job.claude != "claude"
            or any(map(_REDIRECTING.fullmatch, job.env))
        ),
    }
    return next((name for name, has in found.items() if has), None)
