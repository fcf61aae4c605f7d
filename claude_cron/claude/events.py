"""What can be learnt about a running Claude Code, from the strongest evidence to the weakest."""

from typing import NamedTuple

from claude_cron.claude.screen_parser import View


class Exited(NamedTuple):
    status: int


class Started(NamedTuple):
    """Hook: the session is up, so hooks work."""


class Submitted(NamedTuple):
    """Hook: a prompt was taken, ours or any other."""

    at: float
    prompt: str = ""


class Stopped(NamedTuple):
    """Hook: the model has stopped, for now."""

    at: float
    answer: str = ""
    agents: int = 0  # still running in the background
    shells: int = 0
    error: str = ""  # if the API is why; `answer` is then the message
    teammates: int = 0  # which are listed as running even while they are idle


class TeamChanged(NamedTuple):
    """Hook: a teammate has gone idle, or has been given work."""

    idle: int


class Asked(NamedTuple):
    """Hook: a question is open, which the hook will refuse unless a person answers first."""

    tool: str


class Status(NamedTuple):
    """The session's status file."""

    at: float
    state: str  # busy, idle, shell or waiting


class Recorded(NamedTuple):
    """The transcript has grown."""

    complete: bool  # its last row is one that a turn can end on
    more_may_come: bool = False  # there has been background work or queued input


class Seen(NamedTuple):
    view: View


class Attended(NamedTuple):
    """Whether a person is there to answer."""

    is_so: bool


class Typed(NamedTuple):
    """A person pressed a key."""


Event = (
    Exited
    | Started
    | Submitted
    | Stopped
    | TeamChanged
    | Asked
    | Status
    | Recorded
    | Seen
    | Attended
    | Typed
)
