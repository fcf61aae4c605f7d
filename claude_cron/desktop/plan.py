"""What each request would do to one registry. Nothing is written here."""

import os
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from pathlib import Path
from typing import Any

from claude_cron.desktop import prompt
from claude_cron.desktop.address import why_elsewhere
from claude_cron.desktop.files import Json, text_of
from claude_cron.desktop.registry import (
    CODE,
    TASKS,
    Registry,
    by_id,
    folders_of,
    moment,
    repeated_ids,
)
from claude_cron.desktop.request import BYPASS, Request, is_protected, parse, protection, show
from claude_cron.desktop.routing import route
from claude_cron.desktop.undo import StandingChanges
from claude_cron.model.text import one_line

PATIENCE = timedelta(days=7)  # with a request for a task that is not there


class Verdict(StrEnum):
    CHANGE = "change"
    CREATE = "create"
    SKIP = "skip"
    REJECT = "reject"
    WAIT = "wait"  # for its task to appear, or for consent
    LEAVE = "leave"  # to another machine, store or account


@dataclass
class Step:
    request: Any  # as it stands in the queue
    verdict: str
    why: str = ""
    before: Json | None = None
    id: str = field(default_factory=lambda: os.urandom(8).hex())

    @property
    def task(self) -> str:
        return text_of(self.request, "taskId")

    @property
    def writes(self) -> bool:
        return self.verdict in (Verdict.CHANGE, Verdict.CREATE)

    @property
    def dequeues(self) -> bool:
        return self.verdict not in (Verdict.WAIT, Verdict.LEAVE)

    def __str__(self) -> str:
        what = difference(self.request["fields"], self.before) if self.writes else self.why
        return one_line(f"{self.verdict} {self.task or show(self.request)}: {what}", 2000)


def difference(fields: Json, before: Json | None) -> str:
    changes = [
        f"{name} {f'{show(before.get(name))} -> ' if before else ''}{show(value)}"
        for name, value in fields.items()
        if not before or not holds(before, {name: value})
    ]
    return ", ".join(changes) or "it was already so"


class Plan:
    """A registry's content, as the requests added so far would leave it."""

    def __init__(self, registry: Registry, history: list[Json], allow_bypass: bool) -> None:
        self.registry = registry
        self.original = registry.path.read_bytes()
        self.document = registry.parse(self.original)
        self.tasks = by_id(self.document[TASKS])
        self.steps: list[Step] = []
        self.new_prompts: dict[Path, bytes] = {}
        self.standing = StandingChanges(history, registry)
        self._allow_bypass = allow_bypass
        self._repeated = repeated_ids(self.document[TASKS])
        self._taken = {name.lower() for name in self.tasks}  # a disk may ignore case
        self._waiting: dict[tuple[str, str], list[Step]] = defaultdict(list)

    def add(self, raw: Any) -> Step:
        try:
            step = self._decide(raw, parse(raw))
            self._keep_order(step)
        except ValueError as error:
            step = Step(raw, Verdict.REJECT, str(error))
        self.steps.append(step)
        return step

    def _decide(self, raw: Json, request: Request) -> Step:
        task = self.tasks.get(request.task, {})
        if not task and not request.creates:
            if (asked := moment(raw.get("requestedAt"))) and datetime.now() - asked > PATIENCE:
                raise ValueError(f"there is no such task, after {PATIENCE.days} days")
            return Step(raw, Verdict.WAIT, "there is no such task")
        if times := self._repeated.get(request.task):
            raise ValueError(f"{times} entries have this id; delete all but one in the app")
        if request.undoes is None:
            _check_folders(request.fields.get("userSelectedFolders", []))
        elif not self.standing.matching(raw):
            raise ValueError('"undoes" matches no change in the history; use `desktop rollback`')
        if needs_consent(task, request.fields) and not self._allow_bypass:
            return Step(raw, Verdict.WAIT, f"{BYPASS} needs `desktop apply --allow-bypass`")
        return self._create(raw, request) if request.creates else self._change(raw, request, task)

    def _change(self, raw: Json, request: Request, task: Json) -> Step:
        is_so = holds(task, request.fields)
        if is_so and not request.undoes:  # a rollback is recorded, so the next goes further back
            return Step(raw, Verdict.SKIP, "it is already so")
        if request.undoes and not is_so and not holds(task, request.undoes):
            now = difference({name: task.get(name) for name in request.undoes}, None)
            raise ValueError(f"it has been edited since, and now has {now}; use `desktop set`")
        if request.fields.get("cronExpression") and task.get("fireAt"):
            raise ValueError("it runs once, at a set time; give it a schedule in the app")
        if "userSelectedFolders" in request.fields and self.registry.store == CODE:
            raise ValueError("a Code-tab task's working folder can be changed only in the app")
        if is_protected(request.task) and (lost := _lost_folders(task, request.fields)):
            raise protection(f"it keeps the folder {show(lost[0])}")
        if request.undoes is not None:
            self.standing.take_back(raw)
        before = {name: task.get(name) for name in request.fields}
        _update(task, request.fields)
        return Step(raw, Verdict.CHANGE, before=before)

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
        if self.registry.store == CODE and (folders := request.fields.get("userSelectedFolders")):
            if len(folders) > 1:
                raise ValueError("a Code-tab task works in one folder; give only that")
            task["cwd"] = folders[0]
        self._plan_prompt(request)
        self.document[TASKS].append(task)
        self.tasks[request.task] = task
        self._taken.add(request.task)
        return Step(raw, Verdict.CREATE)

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
        """A request that waits must not, when its time comes, undo one made after it."""
        for name in step.request["fields"]:
            if step.verdict == Verdict.WAIT:
                self._waiting[step.task, name].append(step)
                continue
            for earlier in self._waiting.pop((step.task, name), []):
                earlier.verdict = Verdict.REJECT
                earlier.why = f"a later request set {name} while this one waited"


def plan(
    chosen: list[Registry],
    everywhere: list[Registry],
    requests: list[Any],
    history: list[Json],
    allow_bypass: bool,
) -> list[Plan]:
    """A plan for each chosen registry. The first lists the requests that are for none of them."""
    plans = {registry: Plan(registry, history, allow_bypass) for registry in chosen}
    for raw, home in zip(requests, route(requests, everywhere), strict=True):
        if home in plans:
            plans[home].add(raw)
        else:
            where = home and f"it is for the {home.store} store of the account {home.account}"
            why = where or why_elsewhere(raw, chosen[0])
            plans[chosen[0]].steps.append(Step(raw, Verdict.LEAVE, why))
    return list(plans.values())


def needs_consent(task: Json, fields: Json) -> bool:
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


def holds(task: Json, fields: Json) -> bool:
    """The type counts too: to the app, 0 is not false."""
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
    """Those that exist, and that the task could no longer reach."""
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
