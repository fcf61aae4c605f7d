"""What a driver needs from the process that it runs in."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from claude_cron.terminal.reactor import Reactor

if TYPE_CHECKING:
    from claude_cron.terminal.child import Viewer


class Log(Protocol):
    def note(self, text: str) -> None:
        """Something that the user should know."""

    def trace(self, text: str) -> None:
        """A step, for `--verbose` and the run's log."""

    def activity(self, text: str, deadline: float | None = None) -> None:
        """What is going on now, and for how many more seconds."""


class Host(NamedTuple):
    reactor: Reactor
    env: dict[str, str]
    log: Log
    viewer: "Viewer | None"
    scratch: Path  # a private folder
    claim: Callable[[str], None]  # the transcript at this glob is our own
    release: Callable[[str, Path | None], None]  # we are done with it; it turned out to be here
    called_away: Callable[[], bool]  # stop waiting for Claude to do something
