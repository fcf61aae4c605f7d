"""Adding to the queue: changes, new tasks and rollbacks, each tried on the registry first."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from claude_cron.desktop.address import this_host
from claude_cron.desktop.files import Json, text_of
from claude_cron.desktop.journal import Journal
from claude_cron.desktop.plan import Step, Verdict
from claude_cron.desktop.registry import Registry
from claude_cron.desktop.request import parse, suggest, undone_by
from claude_cron.desktop.request_queue import Care, timestamp
from claude_cron.model.errors import UserError

_MEANING = ("op", "fields", "undoes", "skillBody", "description", "host", "store", "account")


def home_of(task: str, registries: list[Registry], care: Care) -> Registry:
    """The registry that has the task, or will have once the queue is applied."""
    plans = care.plans(registries, allow_bypass=True)
    having = [each.registry for each in plans if task in each.tasks]
    if len(having) > 1:
        raise UserError(f"both stores have a task {task}; add --store cowork or --store code")
    if not having:
        hint = suggest(task, [name for each in plans for name in each.tasks])
        raise UserError(f"there is no task {task}{hint}; see `claude-cron desktop list`")
    return having[0]


class Batch:
    """Requests for one registry, or for one that cannot be seen from here."""

    def __init__(self, care: Care, registry: Registry | None) -> None:
        self.new: list[Json] = []
        self._address = {"store": registry.store, "account": registry.account} if registry else {}
        self._latest = {text_of(request, "taskId"): request for request in care.queue.objects()}
        self._trial = care.plans([registry], allow_bypass=True)[0] if registry else None

    def add(self, draft: Json) -> None:
        """Unless the task's latest request means the same."""
        stamps = {"requestedAt": timestamp(), "host": this_host(), "id": os.urandom(8).hex()}
        request = {key: value for key, value in (draft | stamps | self._address).items() if value}
        latest = self._latest.get(task := draft["taskId"], {})
        if all(latest.get(key) == request.get(key) for key in _MEANING):
            return
        if why := self._objection(request):
            raise UserError(f"{task}: {why}")
        self.new.append(request)
        self._latest[task] = request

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
        yield (batch := Batch(care, registry))
        if batch.new:
            with care.queue.editing() as pending:
                pending += batch.new


def withdraw(task: str, registries: list[Registry], care: Care) -> Json | None:
    """Take the task's latest request out of the queue, and return it. A rollback stays there."""
    with care.locked():
        queued = [
            (plan.registry, step.request)
            for plan in care.plans(registries, allow_bypass=False)
            for step in plan.steps
            if step.task == task and step.verdict != Verdict.LEAVE and not undone_by(step.request)
        ]
        if not queued:
            return None
        if len({registry for registry, _ in queued}) > 1:
            raise UserError(f"both stores have a task {task}; add --store cowork or --store code")
        registry, request = queued[-1]
        if Journal(care.queue.path.parent, registry.path).is_open:  # it may have taken effect
            raise UserError("a merge was cut short; finish it with `claude-cron desktop apply`")
        care.settle([Step(request, Verdict.REJECT, "withdrawn by `desktop rollback`")], registry)
        return dict(request)


def rollback_of(task: str, registry: Registry, care: Care) -> Json:
    """One further back than any that is queued, but not past one that waits for consent."""
    return care.plans([registry], allow_bypass=False)[0].standing.rollback_of(task)
