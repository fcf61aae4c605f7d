"""The interface to where a job's runs work: its own folder, or a worktree."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from claude_cron.model.outcome import Cause, Verdict
from claude_cron.model.task_list import Mark, TaskId, TaskList
from claude_cron.model.work import Work
from claude_cron.system.command import Shell


class Objection(NamedTuple):
    """Why finished work cannot be kept."""

    cause: Cause
    reason: str
    feedback: str = ""  # for a fix attempt; without it there is none


class Workplace(ABC):
    """A run enters, has one part or more, and leaves. A part begins, is gathered and settles."""

    repository = ""  # the git directory that has its worktree
    worktree_name = ""
    generation = 0  # counts the times that the folder has been made anew
    can_tell_changes = True

    @abstractmethod
    def enter(self, shell: Shell) -> str:
        """Returns the folder to work in. This may be called again before `leave`."""

    @abstractmethod
    def begin(self, work: Work, shell: Shell) -> None: ...

    @abstractmethod
    def gather(self, work: Work) -> Objection | None:
        """Enter the changes so far in the record."""

    @abstractmethod
    def has_changes(self, work: Work) -> bool:
        """Whether it has changed anything but the task list."""

    @abstractmethod
    def drop_interrupted(self) -> None:
        """The work that a usage limit has interrupted is not to go on."""

    @abstractmethod
    def settle(self, work: Work, verdict: Verdict) -> None:
        """Give the work its state, and store its record."""

    @abstractmethod
    def task_list(self) -> TaskList:
        """With the results so far."""

    @abstractmethod
    def list_file(self) -> Path | None:
        """The copy of the list that a run can reach."""

    @abstractmethod
    def record_result(self, work: Work, task: TaskId, mark: Mark) -> None:
        """A task is done or blocked."""

    def prompt_sections(self) -> list[str]:
        return []

    def after_check(self) -> None:  # noqa: B027
        """The check has run, and may have written files."""

    def keep(self, work: Work, shell: Shell) -> Objection | None:
        """The work has passed its check."""
        return None

    def abandon(self) -> None:  # noqa: B027
        """The part was none of ours, so its changes stay as they are."""

    @contextmanager
    def between_runs(self) -> Iterator[bool]:
        """Around a command that looks at the work so far. False if that is not all judged."""
        yield True

    def after_run(self, busy_times: list[tuple[float, float]]) -> None:  # noqa: B027
        """Those are the times at which the run's tools and checks were at work."""

    def leave(self) -> None: ...  # noqa: B027

    def close(self) -> None: ...  # noqa: B027
