"""A job's `notify` replaces the targets in config.yaml, but a task's handlers add to them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from claude_cron.core.job import Job
from claude_cron.core.target import Target
from claude_cron.notify.targets import defaults
from claude_cron.tasks.shapes import Json, filled


def with_defaults(entries: list[Any] | None, base: Path) -> list[Any] | None:
    """For a job that has had no `notify` so far."""
    return [*entries, *map(_entry, defaults(base))] if entries else None


def without_defaults(job: Job, base: Path) -> Job:
    """The copies are the user's: a task neither shows them nor answers for their secrets."""
    if not job.notify:
        return job
    copies = defaults(base)
    return replace(job, notify=tuple(target for target in job.notify if target not in copies))


def are_defaults(entries: list[Any], base: Path) -> bool:
    """Whether nothing but the copies is left. They are then no longer needed."""
    return entries == [*map(_entry, defaults(base))]


def _entry(target: Target) -> Json:
    entry: Json = {target.kind: target.address, "headers": dict(target.headers)}
    if target.kind == "file":
        entry |= {"format": target.format, "append": str(target.append).lower()}
    return filled(entry) | {"on": list(target.on)}
