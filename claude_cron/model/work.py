"""The record of a run's work on a repository or a task list, and what has become of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any

from claude_cron.model.changes import Changes
from claude_cron.model.times import iso


class WorkState(StrEnum):
    """The words are stored and printed."""

    KEPT = auto()  # on the job's branch, where it awaits review
    SET_ASIDE = auto()
    INTERRUPTED = auto()  # by a usage limit; the next run goes on from there
    CONTINUED = auto()  # it was interrupted, and is now part of a later run's
    ACCEPTED = auto()
    REJECTED = auto()
    REMOVED = auto()  # the user has taken it off the branch by other means
    IN_PLACE = auto()  # there is no worktree, so we have only looked
    NO_CHANGE = auto()

    @property
    def words(self) -> str:
        return self.replace("_", " ")


class CheckResult(StrEnum):
    NOT_RUN = ""
    PASSED = auto()
    FAILED = auto()


class TaskResult(StrEnum):
    OPEN = ""  # the run does not count as an attempt
    FAILED = auto()
    BLOCKED = auto()
    DONE = auto()


@dataclass(eq=False, repr=False)
class Work:
    """The work of one run. Each fire of a /loop is a further part of it, judged by itself."""

    run: int
    part: int
    job: str
    job_key: str
    at: float
    repository: str = ""  # the git directory that has its worktree, if it had one
    state: WorkState = WorkState.NO_CHANGE
    summary: str = ""
    reason: str = ""  # why it was not kept
    changes: Changes = field(default_factory=Changes)
    check_result: CheckResult = CheckResult.NOT_RUN
    metric: float | None = None
    cost_usd: float | None = None
    flags: Sequence[str] = ()  # what a reviewer should look at
    task: str = ""
    task_number: int = 0  # among the items of the list that have that title
    task_result: TaskResult = TaskResult.OPEN
    is_settled: bool = False  # the user's own list shows that result
    before: str = ""  # the git tree that it began with
    after: str = ""  # and the one that it ended with
    commit: str = ""  # that it was kept as
    ref: str = ""  # where it is saved, if not only on the branch
    private_folder: str = ""  # for what a ref cannot or must not hold

    @property
    def label(self) -> str:
        return label_of(self.run, self.part)

    def as_json(self) -> dict[str, Any]:
        return {
            "id": self.label,
            "job": self.job,
            "at": iso(self.at),
            "state": self.state,
            "summary": self.summary,
            "reason": self.reason or None,
            "changes": self.changes.as_json(),
            "check": self.check_result or None,
            "metric": self.metric,
            "cost_usd": self.cost_usd,
            "flags": self.flags,
            "task": self.task or None,
            "task_result": self.task_result or None,
            "commit": self.commit or None,
            "ref": self.ref or None,
            "private_folder": self.private_folder or None,
        }


def label_of(run: int, part: int) -> str:
    """The ID by which the user names a piece of work, such as 12 or 12.3."""
    return str(run) if part == 1 else f"{run}.{part}"
