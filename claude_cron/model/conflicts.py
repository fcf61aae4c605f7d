"""Options that are each valid, but that rule one another out or need another."""

from collections.abc import Iterator
from typing import Any

from claude_cron.model.errors import UserError
from claude_cron.model.job import Job
from claude_cron.model.options import DriverName, JobType, Mode

_NEEDS_CLAUDE = (
    *("model", "permission_mode", "allowed_tools", "claude", "claude_args"),
    *("mode", "driver", "max_context", "max_cost", "max_cost_per_day", "max_usage", "memory"),
    *("tasks", "fix_attempts"),
)
_NEEDS_EVERY = "from_end", "start", "run_at_once"


def refuse_conflicting_flags(job: Job) -> None:
    for _, reason in _common_conflicts(job):
        raise UserError(reason)


def field_conflicts(job: Job, given: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each conflict in a job file, as the field to point at and the reason."""
    if len(timers := [key for key in ("schedule", "every", "at") if key in given]) > 1:
        yield timers[1], f"`{timers[0]}` and `{timers[1]}` both say when to run; keep one"
    try:
        job.timetable  # noqa: B018
    except ValueError as error:
        yield "schedule", f"`schedule` {error}"
    if job.type is JobType.SHELL:
        for key in filter(given.get, _NEEDS_CLAUDE):
            yield key, f"`{key}` means nothing to a shell job; remove it"
    elif "workdir" not in given:
        yield "workdir", "`workdir` is missing; name the folder that Claude is to work in"
    if job.driver is DriverName.PRINT and job.mode is not Mode.RESTART:
        yield "mode", f"`mode: {job.mode}` needs the TUI; remove `driver: print`"
    for key in filter(given.get, () if "every" in given else _NEEDS_EVERY):
        yield key, f"`{key}` needs `every`"
    if job.start and job.every == 0:
        yield "start", "`start` needs an interval above zero; use `window` instead"
    if job.from_end and job.start:
        yield "start", "`start` and `from_end` both say where intervals begin; keep one"
    if "debounce" in given and not job.events:
        yield "debounce", "`debounce` needs `watch`, `hook` or `after`"
    yield from _common_conflicts(job)


def _common_conflicts(job: Job) -> Iterator[tuple[str, str]]:
    """Those that flags and fields can both have."""
    if job.driver is DriverName.PRINT and job.max_usage:
        remedy = f"leave out {job.spell('driver')}"
        yield "max_usage", f"{job.spell('max_usage')} needs the TUI; {remedy}"
    if (job.memory_initial_records or 0) > job.memory:
        key = "memory_initial_records"
        yield key, f"{job.spell(key)} cannot be more than {job.spell('memory')}"
    for key in () if job.worktree else ("setup", "protect", "maximize", "minimize"):
        if getattr(job, key):
            yield key, f"{job.spell(key)} needs {job.spell('worktree')}"
    if job.maximize and job.minimize:
        both = f"{job.spell('maximize')} and {job.spell('minimize')}"
        yield "minimize", f"{both} both say what is better; keep one"
    if job.fix_attempts and not (job.verify or job.worktree):
        yield "fix_attempts", f"{job.spell('fix_attempts')} needs {job.spell('verify')}"
    if job.worktree and {"-w", "--worktree"} & {a.partition("=")[0] for a in job.claude_args}:
        yield "worktree", f"{job.spell('worktree')} makes one; do not ask claude for another"
