"""What `desktop check` finds: broken, overdue and crowded tasks, and stuck requests."""

import calendar
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from enum import StrEnum
from itertools import filterfalse
from typing import NamedTuple

from claude_cron.desktop import cron, prompt
from claude_cron.desktop.files import Json, local_time
from claude_cron.desktop.plan import REQUEST_TIMEOUT, Step, StepVerdict, has_timed_out
from claude_cron.desktop.registry import Registry, by_id, folders_of, has_id, repeated_ids
from claude_cron.desktop.request import WHITELIST, check_value, is_protected, show

_GRACE = timedelta(hours=1)  # the app starts each task some minutes late


class ProblemKind(StrEnum):
    INVALID = "invalid"
    ORPHAN_ENTRY = "orphan-entry"
    ORPHAN_PROMPT = "orphan-prompt"
    MISSING_FOLDER = "missing-folder"
    DISABLED = "disabled"
    OVERDUE = "overdue"
    CROWDED = "crowded"
    STUCK_REQUEST = "stuck-request"


class TaskProblem(NamedTuple):
    task: str
    kind: ProblemKind
    detail: str


def examine(registries: list[Registry], queue: list[Step], now: datetime) -> Iterator[TaskProblem]:
    all_tasks: list[Json] = []
    for registry in registries:
        entries = registry.entries()
        tasks = list(by_id(entries).values())
        all_tasks += tasks
        for entry in filterfalse(has_id, entries):
            detail = f"the entry {show(entry)} has no id"
            yield TaskProblem(registry.store, ProblemKind.INVALID, detail)
        for name, times in repeated_ids(entries).items():
            yield TaskProblem(name, ProblemKind.INVALID, f"{times} entries have this id")
        for task in tasks:
            problems = [*_invalid(task), *_missing(registry, task), *_not_running(task, now)]
            yield from (TaskProblem(task["id"], *problem) for problem in problems)
        yield from _orphan_prompts(registry, tasks)
    yield from _crowds(all_tasks, now)
    yield from _stuck(queue, now)


def next_start(task: Json, after: datetime) -> datetime | None:
    if task.get("enabled") is not True:
        return None
    if expression := _schedule(task):
        return cron.next_start(expression, after)
    once = local_time(task.get("fireAt"))
    return once if once and once > after else None


def _schedule(task: Json) -> str | None:
    with suppress(KeyError, ValueError):
        check_value("cronExpression", task["cronExpression"])
        return str(task["cronExpression"])
    return None


def _invalid(task: Json) -> Iterator[tuple[ProblemKind, str]]:
    for name in WHITELIST:
        try:
            if name in task:
                check_value(name, task[name])
        except ValueError as error:
            yield ProblemKind.INVALID, str(error)
    if "fireAt" in task and not local_time(task["fireAt"]):
        yield ProblemKind.INVALID, f"fireAt {show(task['fireAt'])} is not a time"


def _missing(registry: Registry, task: Json) -> Iterator[tuple[ProblemKind, str]]:
    try:
        if not prompt.read(path := registry.prompt_of(task)).body:
            yield ProblemKind.ORPHAN_ENTRY, f"{path} holds no prompt"
    except ValueError as error:
        yield ProblemKind.ORPHAN_ENTRY, str(error)
    for folder in folders_of(task):
        if not os.path.isdir(folder):
            yield ProblemKind.MISSING_FOLDER, f"{folder} is not on this machine"


def _not_running(task: Json, now: datetime) -> Iterator[tuple[ProblemKind, str]]:
    if is_protected(task["id"]) and task.get("enabled") is False:
        yield ProblemKind.DISABLED, "a maintenance task should keep running"
    since = local_time(task.get("lastRunAt")) or local_time(task.get("createdAt"))
    if since and since < now and (due := next_start(task, since)) and due < now - _GRACE:
        hint = "tasks run only while the app is open"
        yield ProblemKind.OVERDUE, f"was due {due:%Y-%m-%d %H:%M}; {hint}"


def _orphan_prompts(registry: Registry, tasks: list[Json]) -> Iterator[TaskProblem]:
    used = {os.path.normcase(registry.prompt_of(task)) for task in tasks}
    for path in sorted(registry.prompts.glob("[!_.]*/SKILL.md")):
        if os.path.normcase(path) not in used:
            yield TaskProblem(path.parent.name, ProblemKind.ORPHAN_PROMPT, f"no task uses {path}")


def _crowds(tasks: list[Json], now: datetime) -> Iterator[TaskProblem]:
    """Tasks that start in the same minute: the largest crowds first, each task named once."""
    names: dict[str, list[str]] = defaultdict(list)
    for task in tasks:
        if task.get("enabled") is True and (expression := _schedule(task)):
            names[expression].append(task["id"])
    minutes: dict[tuple[int, int, int], list[str]] = defaultdict(list)
    for expression in names:
        for start in cron.starts_in_week(expression, now):
            minutes[start].append(expression)
    sizes = {start: sum(len(names[e]) for e in found) for start, found in minutes.items()}
    for start in sorted(minutes, key=lambda start: (-sizes[start], start)):
        crowd = [name for expression in minutes[start] for name in names.pop(expression, [])]
        if crowd and sizes[start] > 1:
            day, hour, minute = start
            detail = f"one of {sizes[start]} at {calendar.day_abbr[day]} {hour:02}:{minute:02}"
            yield from (TaskProblem(name, ProblemKind.CROWDED, detail) for name in crowd)


def _stuck(queue: list[Step], now: datetime) -> Iterator[TaskProblem]:
    for step in queue:
        if step.verdict in (StepVerdict.WAIT, StepVerdict.REJECT):
            yield TaskProblem(step.task, ProblemKind.STUCK_REQUEST, step.why)
        elif step.writes and has_timed_out(step.request, now):
            age = f"queued over {REQUEST_TIMEOUT.days} days"
            hint = "run `claude-cron desktop apply --wait` and quit the app"
            yield TaskProblem(step.task, ProblemKind.STUCK_REQUEST, f"{age}; {hint}")
