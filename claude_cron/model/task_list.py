"""A Markdown task list: its items, and marking them without changing another byte."""

import re
from collections.abc import Iterator, Mapping
from enum import StrEnum
from itertools import takewhile
from typing import NamedTuple

from claude_cron.model.text import one_line

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_ITEM = re.compile(r"\ufeff?\s*(?:[-*+]|\d+[.)])\s*\[(?P<box>[ xX!\xa0]?)\]\s+(?P<title>\S.*)")
_FENCE = re.compile(r"\ufeff?\s*(?:[-*+]\s+)?(`{3,}(?=[^`]*$)|~{3,})")
_BLOCKED = " (blocked: "


class Box(StrEnum):
    OPEN = " "
    DONE = "x"
    BLOCKED = "!"


class TaskId(NamedTuple):
    title: str
    number: int = 0  # of the earlier items with that title


class Mark(NamedTuple):
    box: Box
    reason: str = ""  # why it is blocked


class Task(NamedTuple):
    id: TaskId
    mark: Mark
    line: int
    indent: int


class TaskList:
    def __init__(self, text: str) -> None:
        self.text = text
        self._lines: list[str] = _LINE.findall(text)
        self.tasks = list(self._read_tasks())

    @property
    def marks(self) -> dict[TaskId, Mark]:
        return {task.id: task.mark for task in self.tasks}

    def open_tasks(self) -> list[Task]:
        """In order, and without those that are part of a blocked one."""
        found, blocked_until = [], 0
        for task in self.tasks:
            if task.line < blocked_until:
                continue
            if task.mark.box is Box.BLOCKED:
                blocked_until = self._end_of(task)
            elif task.mark.box is Box.OPEN:
                found.append(task)
        return found

    def in_full(self, task: Task) -> str:
        """The item with its indented lines."""
        lines = self._lines[task.line : self._end_of(task)]
        return "\n".join(line.rstrip("\r\n").lstrip("\ufeff") for line in lines).rstrip()

    def with_results(self, results: Mapping[TaskId, Mark]) -> TaskList:
        """Mark the items that are still open. What is indented under a done one is done too."""
        marks, done_until = {}, 0
        for task in self.tasks:
            mark = Mark(Box.DONE) if task.line < done_until else results.get(task.id)
            if mark and task.mark.box is Box.OPEN:
                marks[task.id] = mark
                if mark.box is Box.DONE and task.line >= done_until:
                    done_until = self._end_of(task)
        return self.with_marks(marks)

    def with_marks(self, marks: Mapping[TaskId, Mark]) -> TaskList:
        lines = list(self._lines)
        for task in self.tasks:
            if (mark := marks.get(task.id, task.mark)) != task.mark:
                lines[task.line] = _marked(lines[task.line], task.id.title, mark)
        return TaskList("".join(lines))

    def _read_tasks(self) -> Iterator[Task]:
        seen: dict[str, int] = {}
        for number, line in _outside_code(self._lines):
            if item := _ITEM.match(line):
                title, is_blocked, reason = item["title"].rstrip().partition(_BLOCKED)
                box = Box(item["box"].lower().strip() or Box.OPEN)
                mark = Mark(box, reason.removesuffix(")") if box is Box.BLOCKED else "")
                if is_blocked and box is not Box.BLOCKED and not reason.endswith(")"):
                    title = item["title"].rstrip()
                seen[title] = seen.get(title, -1) + 1
                yield Task(TaskId(title, seen[title]), mark, number, _indent(line))

    def _end_of(self, task: Task) -> int:
        def belongs(number: int) -> bool:
            line = self._lines[number]
            return not line.strip() or _indent(line) > task.indent

        below = takewhile(belongs, range(task.line + 1, len(self._lines)))
        return max(below, default=task.line) + 1


def merge_lists(base: str, ours: str, theirs: str) -> str | None:
    """Add their marks to our text. None if they have changed more than marks."""
    before, after = TaskList(base), TaskList(theirs).marks
    if before.with_marks(after).text != theirs:
        return None
    changed = dict(after.items() - before.marks.items())
    return TaskList(ours).with_marks(changed).text


def _outside_code(lines: list[str]) -> Iterator[tuple[int, str]]:
    """The numbered lines that are in no code fence and no HTML comment."""
    fence, is_comment = "", False
    for number, line in enumerate(lines):
        text = line.strip().lstrip("\ufeff")
        if fence:
            fence = "" if text.startswith(fence) and not text.strip(fence[0]) else fence
        elif is_comment or text.startswith("<!--"):
            is_comment = "-->" not in text
        elif opening := _FENCE.match(line):
            fence = opening[1]
        else:
            yield number, line


def _indent(line: str) -> int:
    line = line.lstrip("\ufeff").expandtabs(4)
    return len(line) - len(line.lstrip())


def _marked(line: str, title: str, mark: Mark) -> str:
    item = _ITEM.match(line)
    assert item
    note = f"{_BLOCKED}{one_line(mark.reason)})" if mark.reason else ""
    start = line[: item.start("box")] + mark.box + line[item.end("box") : item.start("title")]
    return start + title + note + line[len(line.rstrip()) :]
