"""The system's notices of what changes in a folder."""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple, Protocol


class NoticeKind(Enum):
    ADD = auto()
    CHANGE = auto()
    UNLINK = auto()
    MAYBE = auto()  # a file has changed, or only its attributes have
    FOLDER = auto()  # one has come or gone
    LOST = auto()  # there were too many notices, so anything may have changed


class Notice(NamedTuple):
    kind: NoticeKind
    path: str


type Listener = Callable[[Notice], None]


class NoticeSource(Protocol):
    """Any thread may call it, and a listener may be called on any."""

    def add(self, folder: str, listener: Listener) -> None:
        """Tell of the folder that has this real path now, and of its own entries."""

    def remove(self, folder: str, listener: Listener) -> None: ...
