"""The report's account of the work on a repository or a task list."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from claude_cron.model.run import Run
from claude_cron.model.task_list import TaskList
from claude_cron.model.work import Work, WorkState
from claude_cron.store.store import Store
from claude_cron.views.review import tasks_as_json

MOST_DIFFS, LONGEST_DIFF = 30, 400  # for each job, and in lines
_LINE_KINDS = (
    ("diff ", "file"),
    ("+++ ", ""),
    ("--- ", ""),
    ("+", "add"),
    ("-", "del"),
    ("@@", "hunk"),
)


class Diff(NamedTuple):
    work: Work
    lines: list[tuple[str, str]]  # each with its kind
    is_cut: bool


class JobWork(NamedTuple):
    job: str
    work: list[Work]  # oldest first
    tasks: TaskList | None

    @property
    def in_words(self) -> str:
        states = Counter(work.state for work in self.work)
        return ", ".join(f"{states[each]:,} {each.words}" for each in WorkState if states[each])

    def diffs(self, store: Store) -> list[Diff]:
        """The latest first."""
        changed = [work for work in self.work if not work.changes.is_empty]
        return [_diff(work, store.work.patch(work)) for work in changed[::-1][:MOST_DIFFS]]

    def as_json(self) -> dict[str, Any]:
        work = [each.as_json() for each in self.work]
        return {"job": self.job, "work": work, "tasks": self.tasks and tasks_as_json(self.tasks)}


def work_by_job(store: Store, runs: list[Run], lists: Mapping[str, TaskList]) -> list[JobWork]:
    """`lists` are the task lists, by job key."""
    ids, by_key = {run.id or 0 for run in runs}, defaultdict(list)
    for work in store.work.of_runs_from(min(ids, default=0)):
        if work.run in ids:
            by_key[work.job_key].append(work)
    jobs = (JobWork(work[0].job, work, lists.get(key)) for key, work in by_key.items())
    return sorted(jobs, key=lambda each: each.job)


def _diff(work: Work, patch: str) -> Diff:
    lines = patch.removesuffix("\n").split("\n") if patch else []
    shown = [(_kind(line), line[:1000]) for line in lines[:LONGEST_DIFF]]
    return Diff(work, shown, len(lines) > LONGEST_DIFF)


def _kind(line: str) -> str:
    return next((kind for start, kind in _LINE_KINDS if line.startswith(start)), "")
