"""Adding to the queue: changes, new tasks and rollbacks, each tried on the registry first."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from claude_cron.desktop.files import Json, text_of
from claude_cron.desktop.machine import this_machine
from claude_cron.desktop.plan import Step, StepVerdict
from claude_cron.desktop.registry import Registry
from claude_cron.desktop.request import parse, suggest, undone_by
from claude_cron.desktop.request_queue import RequestQueue, timestamp
from claude_cron.model.errors import UserError

_COMPARED_KEYS = ("op", "fields", "undoes", "skillBody", "description", "host", "store", "account")


def registry_of(task: str, registries: list[Registry], queue: RequestQueue) -> Registry:
    """The registry that has the task, or will have once the queue is applied."""
    plans = queue.plans(registries, allow_bypass=True)
    having = [each.registry for each in plans if task in each.tasks]
    _require_one_store(task, having)
    if not having:
        hint = suggest(task, [name for each in plans for name in each.tasks])
        raise UserError(f"there is no task {task}{hint}; see `claude-cron desktop list`")
    return having[0]


def _require_one_store(task: str, registries: list[Registry]) -> None:
    if len(set(registries)) > 1:
        raise UserError(f"both stores have a task {task}; add --store cowork or --store code")


class Batch:
    """New requests for one registry. With None, they are queued without being tried on it."""

    def __init__(self, queue: RequestQueue, registry: Registry | None) -> None:
        self.new: list[Json] = []
        self._address = {"store": registry.store, "account": registry.account} if registry else {}
        self._latest = {text_of(request, "taskId"): request for request in queue.pending.objects()}
        self._trial = queue.plans([registry], allow_bypass=True)[0] if registry else None

    def add(self, draft: Json) -> None:
        """Add the request, unless it repeats the latest one queued for its task."""
        stamps = {"requestedAt": timestamp(), **this_machine().address, "id": os.urandom(8).hex()}
        request = {key: value for key, value in (draft | stamps | self._address).items() if value}
        task = draft["taskId"]
        latest = self._latest.get(task, {})
        is_alike = all(latest.get(key) == request.get(key) for key in _COMPARED_KEYS)
        if is_alike and this_machine().answers_to(
            text_of(latest, "host"), text_of(latest, "machine")
        ):
            return
        if why := self._why_rejected(request):
            raise UserError(f"{task}: {why}")
        self.new.append(request)
        self._latest[task] = request

    def _why_rejected(self, request: Json) -> str:
        try:
            parse(request)
        except ValueError as error:
            return str(error)
        step = self._trial and self._trial.add(request)
        return step.why if step and step.is_rejected else ""


@contextmanager
def queueing(queue: RequestQueue, registry: Registry | None) -> Iterator[Batch]:
    with queue.locked():
        batch = Batch(queue, registry)
        yield batch
        if batch.new:
            with queue.pending.editing() as pending:
                pending += batch.new


def withdraw(task: str, registries: list[Registry], queue: RequestQueue) -> Json | None:
    """Take the task's latest request out of the queue, and return it. A rollback stays there."""
    with queue.locked():
        queued = [
            (plan.registry, step.request)
            for plan in queue.plans(registries, allow_bypass=False)
            for step in plan.steps
            if step.task == task
            and step.verdict != StepVerdict.LEAVE
            and not undone_by(step.request)
        ]
        if not queued:
            return None
        _require_one_store(task, [registry for registry, _ in queued])
        registry, request = queued[-1]
        if queue.journal(registry).is_open:  # the request may have taken effect
            raise UserError("a merge was cut short; finish it with `claude-cron desktop apply`")
        queue.finish(
            [Step(request, StepVerdict.REJECT, "withdrawn by `desktop rollback`")], registry
        )
        return dict(request)


def rollback_of(task: str, registry: Registry, queue: RequestQueue) -> Json:
    """The request that undoes a task's latest change, counting queued rollbacks that can apply."""
    return queue.plans([registry], allow_bypass=False)[0].undo_history.rollback_of(task)
