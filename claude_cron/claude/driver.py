"""The interface between the engine and whatever does the work of a job's runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import NamedTuple

from claude_cron.claude.host import Host
from claude_cron.claude.prompts import Prompt
from claude_cron.model.conversation import SavedConversation
from claude_cron.model.outcome import Verdict
from claude_cron.model.run import Run


class RunTask(NamedTuple):
    """What one run is given. A process that the run starts gets this folder and environment."""

    prompt: Prompt
    folder: str
    env: Mapping[str, str]
    timeout: float
    worktree: str = ""  # its name, if the folder is in the job's own


class DriverStatus(NamedTuple):
    pid: int | None = None  # of the process that stays between runs
    lives_on: bool = False  # the driver holds something that the next run needs
    is_interrupted: bool = False  # the next run takes up the work of the last
    continues_by: float = 0  # Claude Code should take up that work by itself before this time
    looping: bool = False  # the prompt has started a /loop, and it is alive
    lost_loop: bool = False  # that /loop's process has ended
    mid_turn: bool = True
    cost: float = 0  # of the current run, so far
    conversation: SavedConversation | None = None  # for the job's next driver to resume


class Release(Enum):
    """What the engine can tell a driver to let go of."""

    PROCESS = auto()  # the one that stays between runs; its conversation is kept
    INNER_LOOP = auto()  # the /loop that the prompt has started, for good
    INTERRUPTED_WORK = auto()  # since the next run is about something else


class Driver(ABC):
    command: list[str]  # for a dry run to show

    def __init__(self, host: Host) -> None:
        self._host = host

    @property
    def status(self) -> DriverStatus:
        return DriverStatus()

    @abstractmethod
    def run(self, task: RunTask) -> Verdict:
        """Do the work of one run."""

    def follow_up(self, task: RunTask) -> Verdict | None:
        """Have another turn in the run's conversation. None if there is none to go on with."""
        return None

    def await_fire(self, timeout: float, should_wake: Callable[[], bool]) -> bool:
        """Wait for a turn that starts without us, such as the /loop's next. True if one has."""
        return False

    def follow_fire(self, context: str = "") -> Verdict | None:
        """See that turn to its end. None if it was a person's own.

        If the job judges each turn, the turn has waited for this call, and gets the context.
        """
        return None

    def idle(self, timeout: float, should_wake: Callable[[], bool]) -> bool:
        """Pass time between two runs. True if the next run has to start now."""
        self._host.reactor.wait(should_wake, timeout)
        return False

    def finish(self, run: Run, verdict: Verdict) -> None:  # noqa: B027
        """End the run, and enter what it has used in its record."""

    def release(self, what: Release) -> None:  # noqa: B027
        """Let go of something that would otherwise last until the next run."""

    def close(self) -> None:  # noqa: B027
        """Clean up after the last run."""
