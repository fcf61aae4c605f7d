"""Keeps a run's file tools away from our own files: secrets, other runs' records, and the jobs."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from claude_cron.model.job import Job

PRIVATE = ".env", "config.yaml", "history.db*", "transcripts/**"
# Whoever can write these decides what runs, with which permissions, and when.
CONTROLLING = "*.md", "paused", "hold-*.json", "events/**"


def with_own_files_denied(job: Job, base: Path) -> Job:
    rules = [f"Read({pattern})" for pattern in rule_patterns(base, PRIVATE)]
    unwritable = PRIVATE if job.manage_jobs else (*PRIVATE, *CONTROLLING)
    rules += [f"Edit({pattern})" for pattern in rule_patterns(base, unwritable)]
    if _lets_commands_read_secrets(job, base):
        rules.append("Bash")
    return replace(job, claude_args=(*job.claude_args, f"--disallowedTools={','.join(rules)}"))


def _lets_commands_read_secrets(job: Job, base: Path) -> bool:
    """In the workdir, `grep -r` and the like need no permission, and get past every deny rule.

    Only a job that lists its tools, and no command among them, can do without the Bash tool.
    """
    allows_commands = any(rule.startswith("Bash") for rule in job.allowed_tools)
    has_secrets = (base / ".env").exists()
    is_within_reach = base.resolve().is_relative_to(Path(job.workdir).resolve())
    return bool(job.allowed_tools and not allows_commands and is_within_reach and has_secrets)


def rule_patterns(base: Path, names: tuple[str, ...]) -> Iterator[str]:
    """Under each path that leads to them, since the folder or a file in it may be a link."""
    for folder in dict.fromkeys([base.absolute(), base.resolve()]):
        yield from (f"/{_literal(folder)}/{name}" for name in names)
    with suppress(OSError), os.scandir(base) as entries:
        for entry in entries:
            if entry.is_symlink() and any(map(Path(entry.name).match, names)):
                yield f"/{_literal(Path(entry.path).resolve())}"


def _literal(path: Path) -> str:
    """These characters mean something in a rule. A `?` stands for any one."""
    return re.sub(r"[*?\[\]()\\]", "?", str(path))
