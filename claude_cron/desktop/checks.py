"""What is wrong with the tasks, or about to be."""

import calendar
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from claude_cron.desktop import cron, prompt
from claude_cron.desktop.files import Json
from claude_cron.desktop.plan import PATIENCE, Step, Verdict
from claude_cron.desktop.registry import Registry, by_id, folders_of, has_id, moment, repeated_ids
from claude_cron.desktop.request import WHITELIST, check_value, is_protected, show

_GRACE = timedelta(hours=1)  # the app starts each task some minutes late


class Finding(NamedTuple):
    task: str
    kind: str
    detail: str


def examine(registries: list[Registry], queue: list[Step], now: datetime) -> Iterator[Finding]:
    everything: list[Json] = []
    for registry in registries:
        entries = registry.entries()
        tasks = list(by_id(entries).values())
        everything += tasks
        for entry in entries:
            if not has_id(entry):
                yield Finding(registry.store, "invalid", f"the entry {show(entry)} has no id")
        for name, times in repeated_ids(entries).items():
            yield Finding(name, "invalid", f"{times} entries have this id")
        for task in tasks:
            problems = [*_invalid(task), *_missing(registry, task), *_not_running(task, now)]
            yield from (Finding(task["id"], *problem) for problem in problems)
        yield from _orphan_prompts(registry, tasks)
    yield from _crowds(everything, now)
    yield from _stuck(queue, now)


def next_start(task: Json, after: datetime) -> datetime | None:
    if task.get("enabled") is not True:
        return None
    if expression := _schedule(task):
        return cron.next_start(expression, after)
    once = moment(task.get("fireAt"))
    return once if once and once > after else None


def _schedule(task: Json) -> str | None:
    with suppress(KeyError, ValueError):
        check_value("cronExpression", task["cronExpression"])
        return str(task["cronExpression"])
    return None


def _invalid(task: Json) -> Iterator[tuple[str, str]]:
    for name in filter(task.__contains__, WHITELIST):
        try:
            check_value(name, task[name])
        except ValueError as error:
            yield "invalid", str(error)
    if "fireAt" in task and not moment(task["fireAt"]):
        yield "invalid", f"fireAt {show(task['fireAt'])} is not a time"


def _missing(registry: Registry, task: Json) -> Iterator[tuple[str, str]]:
    try:
        if not prompt.read(path := registry.prompt_of(task)).body:
            yield "orphan-entry", f"{path} holds no prompt"
    except ValueError as error:
        yield "orphan-entry", str(error)
    for folder in folders_of(task):
        if not os.path.isdir(folder):
            yield "missing-folder", f"{folder} is not on this machine"


def _not_running(task: Json, now: datetime) -> Iterator[tuple[str, str]]:
    if is_protected(task["id"]) and task.get("enabled") is False:
        yield "disabled", "a maintenance task should keep running"
    since = moment(task.get("lastRunAt")) or moment(task.get("createdAt"))
    if since and since < now and (due := next_start(task, since)) and due < now - _GRACE:
        yield "overdue", f"was due {due:%Y-%m-%d %H:%M}; tasks run only while the app is open"


def _orphan_prompts(registry: Registry, tasks: list[Json]) -> Iterator[Finding]:
    used = {os.path.normcase(registry.prompt_of(task)) for task in tasks}
    for path in sorted(registry.prompts.glob("[!_.]*/SKILL.md")):
        if os.path.normcase(path) not in used:
            yield Finding(path.parent.name, "orphan-prompt", f"no task uses {path}")


def _crowds(tasks: list[Json], now: datetime) -> Iterator[Finding]:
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
            when = f"{calendar.day_abbr[day]} {hour:02}:{minute:02}"
            yield from (Finding(n, "crowded", f"one of {sizes[start]} at {when}") for n in crowd)


def _stuck(queue: list[Step], now: datetime) -> Iterator[Finding]:
    for step in queue:
        if step.verdict in (Verdict.WAIT, Verdict.REJECT):
            yield Finding(step.task, "stuck-request", step.why)
        elif step.writes and (moment(step.request.get("requestedAt")) or now) < now - PATIENCE:
            hint = "run `claude-cron desktop apply --wait` and quit the app"
            yield Finding(step.task, "stuck-request", f"queued over {PATIENCE.days} days; {hint}")
