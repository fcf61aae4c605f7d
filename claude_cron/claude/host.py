"""What a driver needs from the process that it runs in."""

from collections.abc import Callable, Set
from pathlib import Path
from typing import NamedTuple, Protocol

from claude_cron.system.mirror import Mirror
from claude_cron.system.reactor import Reactor


class Log(Protocol):
    def note(self, text: str) -> None:
        """Something that the user should know."""

    def warn(self, text: str) -> None:
        """Something that the user should know in the morning, whatever the run's outcome."""

    def answer_for_person(self, text: str) -> None:
        """Claude's answer to the person at the terminal, to keep for them and not for a run."""

    def trace(self, text: str) -> None:
        """A step, for `--verbose` and the run's log."""

    def usage(self, windows: dict[str, tuple[float, float]]) -> None:
        """How full each of the plan's windows is, in percent, and when it resets."""

    def activity(self, text: str, deadline: float | None = None) -> None:
        """What is going on now, and for how many more seconds."""


class Host(NamedTuple):
    reactor: Reactor
    env: dict[str, str]
    log: Log
    mirror: Mirror | None
    scratch: Path  # a private folder
    claim: Callable[[str], None]  # the transcript at this glob is our own
    # We are done with it. It turned out to be here, and these were our prompts in it.
    release: Callable[[str, Path | None, Set[int]], None]
    counts_cost: bool  # a cap on all jobs needs to know what each run has cost
    should_wake: Callable[[], bool]  # stop waiting for Claude to do something
