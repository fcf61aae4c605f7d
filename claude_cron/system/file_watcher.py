"""Word of changed files in our own folders, for the event loop."""

from collections import deque
from collections.abc import Callable
from typing import Literal

from claude_cron.system.doorbell import Doorbell
from claude_cron.system.notices import Notice, NoticeKind, notice_source
from claude_cron.system.reactor import Reactor
from claude_cron.system.spelling import real_path

Place = tuple[str, Literal[False]]  # a folder, without those below it


class FileWatcher:
    def __init__(
        self,
        reactor: Reactor,
        matters: Callable[[str], object],
        on_change: Callable[[], None],
        log: Callable[[str], None],
    ) -> None:
        self._matters, self._log = matters, log
        self._source, self._bell = notice_source(reactor), Doorbell(reactor, on_change)
        self._notices: deque[Notice] = deque()
        self._folders: set[str] = set()

    def watch(self, places: set[Place]) -> None:
        """These, and no others. Calling again takes up a folder that has been made anew."""
        before, self._folders = self._folders, {real_path(folder) for folder, _ in places}
        for folder in before - self._folders:
            self._source.remove(folder, self._hear)
        for folder in self._folders:
            try:
                self._source.add(folder, self._hear)
            except OSError as error:
                if folder not in before:
                    self._log(cannot_watch(folder, error))

    def take(self) -> list[Notice]:
        return [self._notices.popleft() for _ in range(len(self._notices))]

    def _hear(self, notice: Notice) -> None:
        if notice.kind is NoticeKind.LOST or self._matters(notice.path):
            self._notices.append(notice)
            self._bell.ring()


def cannot_watch(folder: str, error: OSError) -> str:
    return f"cannot watch {folder} ({error.strerror}); trying again each minute"
