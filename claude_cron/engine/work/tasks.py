"""Reads and marks the file that `tasks` names."""

import os
from collections.abc import Iterable
from pathlib import Path

from claude_cron.model.errors import UserError
from claude_cron.model.job import Job
from claude_cron.model.task_list import Box, Mark, TaskId, TaskList
from claude_cron.model.text import MAX_FILE_BYTES, decode
from claude_cron.model.work import TaskResult, Work
from claude_cron.system.files import replace_content


def list_path(job: Job) -> Path:
    return Path(job.workdir, os.path.expanduser(job.tasks or "")).resolve()


def read_list(path: Path) -> TaskList:
    try:
        with path.open("rb") as file:
            decode(content := file.read(MAX_FILE_BYTES + 1))
    except OSError as error:
        raise UserError(f"cannot read the task list {path} ({error.strerror})") from None
    except ValueError as error:
        raise UserError(f"the task list {path} {error}") from None
    return TaskList(content.decode())  # with its own line ends


def check_list(job: Job) -> TaskList:
    """Raises UserError unless there is a list with at least one item."""
    if not (found := read_list(path := list_path(job))).tasks:
        raise UserError(f"{path} has no tasks; write each as a line like `- [ ] add a test`")
    return found


def write_results(path: Path, results: dict[TaskId, Mark]) -> bool:
    """Returns whether that has changed the file."""
    before = read_list(path)
    return _write(path, before, before.with_results(results))


def restore_marks(path: Path, earlier: TaskList) -> bool:
    """Open the items again that were open then. Returns whether there were any."""
    before = read_list(path)
    was_open = {task: mark for task, mark in earlier.marks.items() if mark.box is Box.OPEN}
    return _write(path, before, before.with_marks(was_open))


def results_of(work: Iterable[Work]) -> dict[TaskId, Mark]:
    return {
        TaskId(each.task, each.task_number): (
            Mark(Box.DONE)
            if each.task_result is TaskResult.DONE
            else Mark(Box.BLOCKED, each.reason)
        )
        for each in work
    }


def _write(path: Path, before: TaskList, after: TaskList) -> bool:
    if is_changed := after.text != before.text:
        replace_content(path, after.text.encode())
    return is_changed
