"""Adding to the queue: changes, new tasks and rollbacks, each tried on the registry first."""

import os

from claude_cron.core.errors import UserError
from claude_cron.desktop.care import Care, timestamp
from claude_cron.desktop.files import Json
from claude_cron.desktop.plan import Verdict, plan, text_of, this_host, why_elsewhere
from claude_cron.desktop.registry import Registry
from claude_cron.desktop.request import parse, suggest, undone_by

_MEANING = ("op", "fields", "skillBody", "description", "host", "store", "account")


def home_of(task: str, registries: list[Registry], care: Care) -> Registry:
    """The registry that has the task, or will have once the queue is applied."""
    plans = plan(registries, care.queue.items(), allow_bypass=True)
    having = [each.registry for each in plans if task in each.tasks]
    if len(having) > 1:
        raise UserError(f"both stores have a task {task}; add --store cowork or --store code")
    if not having:
        hint = suggest(task, [name for each in plans for name in each.tasks])
        raise UserError(f"there is no task {task}{hint}; see `claude-cron desktop list`")
    return having[0]


def enqueue(care: Care, registry: Registry | None, draft: Json) -> Json:
    """The request as it is queued: one that is already waiting, if that means the same."""
    stamps = {"requestedAt": timestamp(), "host": this_host(), "id": os.urandom(8).hex()}
    address = {"store": registry.store, "account": registry.account} if registry else {}
    request = {key: value for key, value in (draft | stamps | address).items() if value}
    with care.locked():
        earlier = [
            raw for raw in care.queue.objects() if raw.get("taskId") == request.get("taskId")
        ]
        if earlier and all(earlier[-1].get(key) == request.get(key) for key in _MEANING):
            return earlier[-1]
        if why := _objection(request, earlier, registry):
            raise UserError(f"{draft['taskId']}: {why}")
        with care.queue.editing() as pending:
            pending.append(request)
    return request


def rollback_of(task: str, registry: Registry, care: Care) -> Json:
    """A request that takes back the task's latest change that has not been taken back."""
    standing: list[Json] = []
    for entry in care.applied.objects():
        if entry.get("taskId") != task or why_elsewhere(entry, registry):
            continue
        if not (undone := undone_by(entry)):
            standing.append(entry)
        elif matches := [n for n, change in enumerate(standing) if _reference(change) == undone]:
            del standing[matches[-1]]
    if not standing:
        raise UserError(f"{task} has no change to undo; see `claude-cron desktop history`")
    latest = standing[-1]
    if not latest.get("previousValues"):
        hint = f"try `claude-cron desktop set {task} --disabled`, or delete it in the app"
        raise UserError(f"all that is left to undo is the creation of {task}; {hint}")
    return {
        "op": "set",
        "taskId": task,
        "fields": latest["previousValues"],
        "undoes": _reference(latest),
        "reason": f"rollback of {text_of(latest, 'appliedAt')}",
    }


def _reference(change: Json) -> Json:
    return {"appliedAt": change.get("appliedAt"), "fields": change.get("fields")}


def _objection(request: Json, earlier: list[Json], registry: Registry | None) -> str:
    if registry:
        step = plan([registry], [*earlier, request], allow_bypass=True)[0].steps[-1]
        return step.why if step.verdict == Verdict.REJECT else ""
    try:
        parse(request)
    except ValueError as error:
        return str(error)
    return ""
