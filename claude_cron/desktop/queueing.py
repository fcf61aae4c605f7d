"""Adding to the queue: changes, new tasks and rollbacks, each tried on the registry first."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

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


class Batch:
    """Requests for one registry, or for one that cannot be seen from here."""

    def __init__(self, registry: Registry | None, queued: list[Json]) -> None:
        self.new: list[Json] = []
        self._address = {"store": registry.store, "account": registry.account} if registry else {}
        self._latest = {text_of(request, "taskId"): request for request in queued}
        self._trial = plan([registry], queued, allow_bypass=True)[0] if registry else None

    def add(self, draft: Json) -> Json:
        """The request as it is queued: one that is already waiting, if that means the same."""
        stamps = {"requestedAt": timestamp(), "host": this_host(), "id": os.urandom(8).hex()}
        request = {key: value for key, value in (draft | stamps | self._address).items() if value}
        latest = self._latest.get(task := draft["taskId"], {})
        if all(latest.get(key) == request.get(key) for key in _MEANING):
            return latest
        if why := self._objection(request):
            raise UserError(f"{task}: {why}")
        self.new.append(request)
        self._latest[task] = request
        return request

    def _objection(self, request: Json) -> str:
        try:
            parse(request)
        except ValueError as error:
            return str(error)
        step = self._trial and self._trial.add(request)
        return step.why if step and step.verdict == Verdict.REJECT else ""


@contextmanager
def queueing(care: Care, registry: Registry | None) -> Iterator[Batch]:
    with care.locked():
        yield (batch := Batch(registry, care.queue.objects()))
        if batch.new:
            with care.queue.editing() as pending:
                pending += batch.new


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
