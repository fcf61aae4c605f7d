"""Rollbacks: which recorded changes still stand, and the request that takes one back."""

from collections import defaultdict

from claude_cron.desktop.address import was_made_in
from claude_cron.desktop.files import Json, text_of
from claude_cron.desktop.registry import Registry
from claude_cron.desktop.request import undone_by
from claude_cron.model.errors import UserError


class StandingChanges:
    """Those made in one registry, and not taken back."""

    def __init__(self, history: list[Json], registry: Registry) -> None:
        self._by_task: dict[str, list[Json]] = defaultdict(list)
        for record in history:
            if not was_made_in(record, registry):
                continue
            if undone_by(record):
                self.take_back(record)
            else:
                self._by_task[text_of(record, "taskId")].append(record)

    def matching(self, rollback: Json) -> list[int]:
        """The places of the changes that it names, and whose previous values it restores."""
        return [
            place
            for place, change in enumerate(self._by_task[text_of(rollback, "taskId")])
            if _reference(change) == rollback["undoes"]
            and change.get("previousValues") == rollback.get("fields")
        ]

    def take_back(self, rollback: Json) -> None:
        if places := self.matching(rollback):
            del self._by_task[text_of(rollback, "taskId")][places[-1]]

    def rollback_of(self, task: str) -> Json:
        """A request that takes back the task's latest."""
        if not self._by_task[task]:
            raise UserError(f"{task} has no change to undo; see `claude-cron desktop history`")
        latest = self._by_task[task][-1]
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
