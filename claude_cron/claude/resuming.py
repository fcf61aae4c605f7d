"""The rows that make `--resume` start in the job's own folder and permission mode.

Claude Code otherwise restores both from the transcript. Only it knows its default mode, so a flag
could not ask for that.
"""

import uuid
from contextlib import suppress

from claude_cron.claude.rows import Row
from claude_cron.claude.surroundings import Surroundings

LEAVE_WORKTREE: Row = {"type": "worktree-state", "worktreeSession": None}  # as ExitWorktree writes
_NO_MODE: Row = {"type": "permission-mode"}


class PastRows:
    """The state in which an earlier driver has left a transcript."""

    def __init__(self) -> None:
        self.cost = 0.0
        self._surroundings = Surroundings()
        self._last_message: Row = {}

    def add(self, row: Row) -> None:
        with suppress(AttributeError, KeyError, TypeError):  # a new format
            if row.get("type") == "cost-state":
                self.cost = row["totalCostUSD"]
            if row.get("attachment", {}).get("type") == "plan_mode":
                self._surroundings.mode = "plan"  # the row that states a mode can come later
            if {"uuid", "parentUuid", "timestamp"} <= row.keys() and not row.get("isSidechain"):
                self._last_message = row
            self._surroundings.add(row)

    def resetting_rows(self) -> list[Row]:
        rows = [_NO_MODE]
        if self._surroundings.worktree:
            rows.append(LEAVE_WORKTREE)
        if self._surroundings.mode == "plan" and self._last_message:
            rows.append(_leave_plan_mode(self._last_message))
        return rows


def _leave_plan_mode(last_message: Row) -> Row:
    """Where no row states a mode, newer releases infer plan mode from the messages."""
    return {
        "type": "attachment",
        "attachment": {"type": "plan_mode_exit", "planExists": False},
        "uuid": str(uuid.uuid4()),
        "parentUuid": last_message["uuid"],
        "timestamp": last_message["timestamp"],
    }
