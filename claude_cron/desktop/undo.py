"""Rollbacks: which recorded changes can be undone, and the request that undoes one."""

from collections import defaultdict

from claude_cron.desktop.address import was_made_in
from claude_cron.desktop.files import Json, text_of
from claude_cron.desktop.registry import Registry
from claude_cron.desktop.request import Operation, undone_by
from claude_cron.model.errors import UserError


class UndoHistory:
    """The changes that were made in one registry and have not been undone."""

    def __init__(self, history: list[Json], registry: Registry) -> None:
        self._by_task: dict[str, list[Json]] = defaultdict(list)
        for record in history:
            if not was_made_in(record, registry):
                continue
            if undone_by(record):
                self.remove_undone(record)
            else:
                self._by_task[text_of(record, "taskId")].append(record)

    def matching(self, rollback: Json) -> list[int]:
        """The indexes of the changes that the rollback names and whose old values it restores."""
        return [
            index
            for index, change in enumerate(self._by_task[text_of(rollback, "taskId")])
            if _reference(change) == rollback["undoes"]
            and change.get("previousValues") == rollback.get("fields")
        ]

    def remove_undone(self, rollback: Json) -> None:
        if indexes := self.matching(rollback):
            del self._by_task[text_of(rollback, "taskId")][indexes[-1]]

    def rollback_of(self, task: str) -> Json:
        """A request that undoes the task's latest change."""
        if not self._by_task[task]:
            raise UserError(f"{task} has no change to undo; see `claude-cron desktop history`")
        latest = self._by_task[task][-1]
        if not latest.get("previousValues"):
            hint = f"try `claude-cron desktop set {task} --disabled`, or delete it in the app"
            raise UserError(f"all that is left to undo is the creation of {task}; {hint}")
        return {
            "op": Operation.SET,
            "taskId": task,
            "fields": latest["previousValues"],
            "undoes": _reference(latest),
            "reason": f"rollback of {text_of(latest, 'appliedAt')}",
        }


def _reference(change: Json) -> Json:
    return {"appliedAt": change.get("appliedAt"), "fields": change.get("fields")}
