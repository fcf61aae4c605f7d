"""The `/loop` that a prompt has started inside Claude Code. It survives /clear and /compact."""

import math
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from claude_cron.claude.settings_files import read_json

OVERDUE = 300


class InnerLoop:
    def __init__(self) -> None:
        self.started = False  # by our prompt
        self.confirmed = False  # by Claude Code's own list, in this process
        self.others: set[str] = set()  # scheduled before our prompt was sent
        self.folder_tasks: list[str] = []  # the prompts of the user's own, which can fire here too
        self._tasks: dict[str, dict[str, Any]] = {}
        self._active_at = 0.0

    @property
    def alive(self) -> bool:
        return self.started and self.would_resume

    @property
    def would_resume(self) -> bool:
        """Whether resuming the conversation would bring a loop back."""
        return bool(self._own_tasks())

    def expect_resume(self) -> None:
        """Count on a loop in an adopted conversation, until Claude Code lists what it has."""
        self.started, self._tasks = True, {"resumed": {}}

    def read_folder_tasks(self, workdir: str, own_prompt: str) -> None:
        tasks = read_json(Path(workdir, ".claude/scheduled_tasks.json")).get("tasks")
        with suppress(TypeError, KeyError):
            self.folder_tasks = [t["prompt"] for t in tasks or [] if t["prompt"] not in own_prompt]

    def expect_start(self) -> None:
        self.started, self.others = False, set(self._tasks)

    def listed(self, tasks: list[dict[str, Any]], now: float) -> None:
        """Take Claude Code's own list of what is scheduled."""
        self._tasks = {task["id"]: task for task in tasks}
        self.confirmed, self._active_at = True, now

    def forget_tasks(self) -> None:
        self._tasks, self.confirmed = {}, False

    def turn_ended(self, now: float) -> None:
        self._active_at = now

    def tool_used(self, name: str, given: dict[str, Any], result: Any) -> bool:
        """Follow the transcript, our only source without hooks. True if this starts a loop."""
        result = result if isinstance(result, dict) else {}
        key, task = str(given.get("id")), None
        if name == "CronCreate" and given.get("recurring", True):
            key, task = str(result.get("id")), {"schedule": given.get("cron"), "recurring": True}
        elif name == "ScheduleWakeup":
            key, due = "wakeup", result.get("scheduledFor")
            task = {"next_fire_at": due, "loop": True} if due else None
        elif name != "CronDelete":
            return False
        if not self.confirmed:
            self._tasks.pop(key, None)
            self._tasks |= {key: task} if task else {}
        return task is not None

    def is_overdue(self, now: float) -> bool:
        due = min(map(self._due, self._own_tasks()), default=math.inf)
        return now > max(due, self._active_at) + OVERDUE

    def _own_tasks(self) -> list[dict[str, Any]]:
        return [
            task
            for key, task in self._tasks.items()
            if key not in self.others and (task.get("recurring") or task.get("loop", True))
        ]

    def _due(self, task: dict[str, Any]) -> float:
        stated = (task.get("next_fire_at") or 0) / 1000
        if stated > self._active_at or not task.get("recurring"):
            return stated or self._active_at + 3600  # the longest that a self-paced loop sleeps
        from cronsim import CronSim, CronSimError

        try:
            times = CronSim(task["schedule"], datetime.fromtimestamp(self._active_at))
            next(times)  # Claude Code delays each fire by a part of the period
            return next(times).timestamp()
        except CronSimError, StopIteration:
            return math.inf
