"""The app's list of tasks, for one store and one account."""

from collections import Counter
from collections.abc import Iterable
from enum import StrEnum, auto
from pathlib import Path
from typing import Any, NamedTuple

from claude_cron.desktop.files import Json, ListFile

TASKS = "scheduledTasks"


class TaskStore(StrEnum):
    COWORK = auto()
    CODE = auto()


STORES = [store.value for store in TaskStore]


class Registry(NamedTuple):
    path: Path
    store: TaskStore
    account: str  # empty for a file outside the app's folders
    prompts: Path

    def parse(self, content: bytes) -> Json:
        return ListFile(self.path, TASKS).parse(content)

    def entries(self) -> list[Any]:
        return list(self.parse(self.path.read_bytes())[TASKS])

    def tasks(self) -> dict[str, Json]:
        return by_id(self.entries())

    def new_prompt(self, slug: str) -> Path:
        return self.prompts / slug / "SKILL.md"

    def prompt_of(self, task: Json) -> Path:
        path = task.get("filePath")
        return Path(path) if path and isinstance(path, str) else self.new_prompt(task["id"])


def has_id(entry: Any) -> bool:
    return isinstance(entry, dict) and isinstance(entry.get("id"), str)


def by_id(entries: Iterable[Any]) -> dict[str, Json]:
    return {entry["id"]: entry for entry in entries if has_id(entry)}


def repeated_ids(entries: Iterable[Any]) -> dict[str, int]:
    counts = Counter(entry["id"] for entry in entries if has_id(entry))
    return {name: times for name, times in counts.items() if times > 1}


def folders_of(task: Json) -> list[str]:
    """The folders that a task may use, its working folder first."""
    granted = task.get("userSelectedFolders")
    folders = [task.get("cwd"), *(granted if isinstance(granted, list) else [])]
    return list(dict.fromkeys(folder for folder in folders if folder and isinstance(folder, str)))
