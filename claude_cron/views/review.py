"""How a job's work reads in `review`, and in the report."""

from collections import Counter
from typing import TYPE_CHECKING, Any

from claude_cron.model.metric import format_number
from claude_cron.model.outcome import Outcome
from claude_cron.model.task_list import Box, TaskList
from claude_cron.model.text import count, one_line
from claude_cron.model.times import format_moment
from claude_cron.model.work import Work, WorkState
from claude_cron.views.report.tables import Table
from claude_cron.views.style import dollars, folder_in_short

if TYPE_CHECKING:
    from claude_cron.engine.work.review import Listing

_COLOURED_AS = {
    WorkState.KEPT: Outcome.OK,
    WorkState.ACCEPTED: Outcome.OK,
    WorkState.SET_ASIDE: Outcome.FAILED,
    WorkState.IN_PLACE: Outcome.SKIPPED,
}
_BOX_WORDS = {Box.DONE: "done", Box.BLOCKED: "blocked", Box.OPEN: "open"}


def colour_of(work: Work) -> Outcome:
    return _COLOURED_AS.get(work.state, Outcome.STOPPED)


def work_table(title: str, work: list[Work], now: float, limit: int) -> Table:
    """The latest, oldest first. A column that would be empty is left out."""
    shown = work[-limit:]
    cells = [
        {
            "ID": each.label,
            "When": format_moment(each.at, now),
            "Work": each.state.words,
            "Changes": each.changes.words,
            "Check": each.check_result,
            "Metric": "" if each.metric is None else format_number(each.metric),
            "Cost": dollars(each.cost_usd) if each.cost_usd else "",
            "Flags": "!" * len(each.flags),
            "Summary": one_line(each.reason or each.summary or each.task, 300),
        }
        for each in shown
    ]
    header = tuple(key for key in (cells[0] if cells else ()) if any(row[key] for row in cells))
    rows = [[row[key] or "-" for key in header] for row in cells]
    return Table(title, header, rows, list(map(colour_of, shown)), len(work) - len(shown))


def flag_lines(work: list[Work]) -> list[str]:
    return [f"! ID {each.label} {one_line(flag, 1000)}" for each in work for flag in each.flags]


def heading(listing: Listing) -> str:
    where = f"{one_line(listing.row.job)} in {folder_in_short(listing.row.workdir)}"
    if not (commits := len(listing.kept) + len(listing.users_commits)):
        return f"{where}: nothing awaits review"
    base = f", for {listing.base}" if listing.base else ""
    return f"{where}: {count(commits, 'commit')} on {listing.branch}{base}"


def tasks_in_words(todo: TaskList) -> str:
    boxes = Counter(task.mark.box for task in todo.tasks)
    return ", ".join(f"{boxes[box]:,} {word}" for box, word in _BOX_WORDS.items() if boxes[box])


def task_lines(todo: TaskList) -> list[str]:
    blocked = (task for task in todo.tasks if task.mark.box is Box.BLOCKED)
    return [
        f"Tasks: {tasks_in_words(todo) or 'none'}",
        *(
            f"  blocked: {one_line(each.id.title, 80)}: {one_line(each.mark.reason)}"
            for each in blocked
        ),
    ]


def tasks_as_json(todo: TaskList) -> list[dict[str, Any]]:
    return [
        {
            "title": task.id.title,
            "state": _BOX_WORDS[task.mark.box],
            "reason": task.mark.reason or None,
        }
        for task in todo.tasks
    ]


def as_json(listing: Listing) -> dict[str, Any]:
    return {
        "job": listing.row.job,
        "workdir": listing.row.workdir,
        "branch": listing.branch,
        "base": listing.base or None,
        "worktree": listing.folder or None,
        "kept": [work.as_json() for work in listing.kept],
        "own_commits": [
            {"commit": each.id, "subject": each.subject} for each in listing.users_commits
        ],
        "set_aside": [work.as_json() for work in listing.not_kept],
        "best_metric": listing.reading and listing.reading.metric,
        "tasks": listing.tasks and tasks_as_json(listing.tasks),
    }
