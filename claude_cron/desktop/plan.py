"""What each request would do to one registry. Nothing is written here."""

import os
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from pathlib import Path
from typing import Any

from claude_cron.desktop import prompt
from claude_cron.desktop.address import route, why_elsewhere
from claude_cron.desktop.files import Json, local_time, text_of
from claude_cron.desktop.registry import TASKS, Registry, TaskStore, by_id, folders_of, repeated_ids
from claude_cron.desktop.request import BYPASS, Request, is_protected, parse, protection_error, show
from claude_cron.desktop.undo import UndoHistory
from claude_cron.model.text import one_line

REQUEST_TIMEOUT = timedelta(days=7)  # how long a request waits for its task to appear


class StepVerdict(StrEnum):
    CHANGE = "change"
    CREATE = "create"
    SKIP = "skip"
    REJECT = "reject"
    WAIT = "wait"  # for its task to appear, or for consent
    LEAVE = "leave"  # to another machine, store or account


@dataclass
class Step:
    request: Any  # as it stands in the queue
    verdict: StepVerdict
    why: str = ""
    before: Json | None = None
    id: str = field(default_factory=lambda: os.urandom(8).hex())

    @property
    def task(self) -> str:
        return text_of(self.request, "taskId")

    @property
    def writes(self) -> bool:
        return self.verdict in (StepVerdict.CHANGE, StepVerdict.CREATE)

    @property
    def is_rejected(self) -> bool:
        return self.verdict is StepVerdict.REJECT

    @property
    def dequeues(self) -> bool:
        return self.verdict not in (StepVerdict.WAIT, StepVerdict.LEAVE)

    def __str__(self) -> str:
        what = describe_changes(self.request["fields"], self.before) if self.writes else self.why
        return one_line(f"{self.verdict} {self.task or show(self.request)}: {what}", 2000)


def describe_changes(fields: Json, before: Json | None = None) -> str:
    changes = []
    for name, value in fields.items():
        if not before:
            changes.append(f"{name} {show(value)}")
        elif not has_values(before, {name: value}):
            changes.append(f"{name} {show(before.get(name))} -> {show(value)}")
    return ", ".join(changes) or "it was already so"


class MergePlan:
    """A registry's content, as the requests added so far would leave it."""

    def __init__(self, registry: Registry, history: list[Json], allow_bypass: bool) -> None:
        self.registry = registry
        self.original = registry.path.read_bytes()
        self.document = registry.parse(self.original)
        self.tasks = by_id(self.document[TASKS])
        self.steps: list[Step] = []
        self.new_prompts: dict[Path, bytes] = {}
        self.undo_history = UndoHistory(history, registry)
        self._allow_bypass = allow_bypass
        self._repeated = repeated_ids(self.document[TASKS])
        self._taken = {name.lower() for name in self.tasks}  # a disk may ignore case
        self._waiting: dict[tuple[str, str], list[Step]] = defaultdict(list)

    def add(self, raw: Any) -> Step:
        try:
            step = self._decide(raw, parse(raw))
            self._keep_order(step)
        except ValueError as error:
            step = Step(raw, StepVerdict.REJECT, str(error))
        self.steps.append(step)
        return step

    def _decide(self, raw: Json, request: Request) -> Step:
        task = self.tasks.get(request.task, {})
        if not task and not request.creates:
            if has_timed_out(raw, datetime.now()):
                raise ValueError(f"there is no such task, after {REQUEST_TIMEOUT.days} days")
            return Step(raw, StepVerdict.WAIT, "there is no such task")
        if times := self._repeated.get(request.task):
            raise ValueError(f"{times} entries have this id; delete all but one in the app")
        if request.undoes is None:
            _check_folders(request.fields.get("userSelectedFolders", []))
        elif not self.undo_history.matching(raw):
            raise ValueError('"undoes" matches no change in the history; use `desktop rollback`')
        if widens_bypass(task, request.fields) and not self._allow_bypass:
            return Step(raw, StepVerdict.WAIT, f"{BYPASS} needs `desktop apply --allow-bypass`")
        return self._create(raw, request) if request.creates else self._change(raw, request, task)

    def _change(self, raw: Json, request: Request, task: Json) -> Step:
        is_unchanged = has_values(task, request.fields)
        # A rollback is recorded even then, so that the next one goes further back.
        if is_unchanged and not request.undoes:
            return Step(raw, StepVerdict.SKIP, "it is already so")
        if request.undoes and not is_unchanged and not has_values(task, request.undoes):
            now = describe_changes({name: task.get(name) for name in request.undoes})
            raise ValueError(f"it has been edited since, and now has {now}; use `desktop set`")
        if request.fields.get("cronExpression") and task.get("fireAt"):
            raise ValueError("it runs once, at a set time; give it a schedule in the app")
        if "userSelectedFolders" in request.fields and self.registry.store == TaskStore.CODE:
            raise ValueError("a Code-tab task's working folder can be changed only in the app")
        if is_protected(request.task) and (lost := _lost_folders(task, request.fields)):
            raise protection_error(f"it keeps the folder {show(lost[0])}")
        if request.undoes is not None:
            self.undo_history.remove_undone(raw)
        before = {name: task.get(name) for name in request.fields}
        _update(task, request.fields)
        return Step(raw, StepVerdict.CHANGE, before=before)

    def _create(self, raw: Json, request: Request) -> Step:
        if request.task in self._taken:
            raise ValueError("a task has that name already; choose another, or use `desktop set`")
        task = {
            "id": request.task,
            "enabled": True,
            "filePath": str(self.registry.new_prompt(request.task)),
            "createdAt": int(datetime.now().timestamp() * 1000),
            "userSelectedFolders": [],
            "permissionMode": "auto",
            "disableJitter": False,
        }
        _update(task, request.fields)
        folders = request.fields.get("userSelectedFolders")
        if folders and self.registry.store is TaskStore.CODE:
            if len(folders) > 1:
                raise ValueError("a Code-tab task works in one folder; give only that")
            task["cwd"] = folders[0]
        self._plan_prompt(request)
        self.document[TASKS].append(task)
        self.tasks[request.task] = task
        self._taken.add(request.task)
        return Step(raw, StepVerdict.CREATE)

    def _plan_prompt(self, request: Request) -> None:
        path = self.registry.new_prompt(request.task)
        if os.path.lexists(path):
            if request.body not in ("", prompt.read(path).body):
                raise ValueError(f"{path} holds another prompt; move it away, or give no body")
        elif path.parent.is_file():
            raise ValueError(f"the file {path.parent} is in the way; choose another name")
        elif request.body:
            self.new_prompts[path] = prompt.render(request.task, request.description, request.body)
        else:
            raise ValueError(f"a new task needs a prompt: --body-file, skillBody, or {path}")

    def _keep_order(self, step: Step) -> None:
        """Reject each waiting request that would later overwrite a field which this step sets."""
        for name in step.request["fields"]:
            if step.verdict == StepVerdict.WAIT:
                self._waiting[step.task, name].append(step)
                continue
            for earlier in self._waiting.pop((step.task, name), []):
                earlier.verdict = StepVerdict.REJECT
                earlier.why = f"a later request set {name} while this one waited"


def plan(
    chosen: list[Registry],
    everywhere: list[Registry],
    requests: list[Any],
    history: list[Json],
    allow_bypass: bool,
) -> list[MergePlan]:
    """A plan for each chosen registry. The first lists the requests that are for none of them."""
    plans = {registry: MergePlan(registry, history, allow_bypass) for registry in chosen}
    for raw, destination in zip(requests, route(requests, everywhere), strict=True):
        if destination in plans:
            plans[destination].add(raw)
            continue
        why = why_elsewhere(raw, chosen[0])
        if destination:
            why = f"it is for the {destination.store} store of the account {destination.account}"
        plans[chosen[0]].steps.append(Step(raw, StepVerdict.LEAVE, why))
    return list(plans.values())


def widens_bypass(task: Json, fields: Json) -> bool:
    """Whether the change lets the task bypass permissions where, or when, it did not before."""
    after = task | fields
    if after.get("permissionMode") != BYPASS:
        return False
    if task.get("permissionMode") != BYPASS:
        return True
    had = folders_of(task)
    if any(folder not in had for folder in folders_of(after)):
        return True
    schedule = after.get("cronExpression")
    is_retimed = bool(schedule) and schedule != task.get("cronExpression")
    is_switched_on = after.get("enabled") is not task.get("enabled")
    return after.get("enabled") is not False and (is_switched_on or is_retimed)


def has_timed_out(request: Json, now: datetime) -> bool:
    return now - (local_time(request.get("requestedAt")) or now) > REQUEST_TIMEOUT


def has_values(task: Json, fields: Json) -> bool:
    """Compares types too: to the app, 0 is not false."""
    return all(
        task.get(name) == value and type(task.get(name)) is type(value)
        for name, value in fields.items()
    )


def _update(task: Json, fields: Json) -> None:
    for name, value in fields.items():
        if value is None:
            task.pop(name, None)  # a null could make the app reject the whole file
        else:
            task[name] = value


def _lost_folders(task: Json, fields: Json) -> list[str]:
    """The task's existing folders that it could no longer reach after the change."""
    kept = folders_of(task | fields)
    return [
        folder
        for folder in filter(os.path.isdir, folders_of(task))
        if not any(map(Path(folder).is_relative_to, kept))
    ]


def _check_folders(folders: list[str]) -> None:
    for folder in folders:
        if not os.path.isabs(folder) or not os.path.isdir(folder):
            raise ValueError(f"{show(folder)} is not the full path of a folder on this machine")
