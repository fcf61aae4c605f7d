"""Word of changed files in a folder of our own, for the event loop."""

from collections.abc import Callable
from pathlib import Path

from claude_cron.system.doorbell import Doorbell
from claude_cron.system.notices import Notice, NoticeKind
from claude_cron.system.operating_system import SYSTEM
from claude_cron.system.reactor import Reactor
from claude_cron.system.spelling import real_path


class FileWatcher:
    def __init__(
        self,
        reactor: Reactor,
        matters: Callable[[str], object],
        on_change: Callable[[], None],
        log: Callable[[str], None],
    ) -> None:
        self._matters, self._log = matters, log
        self._source, self._bell = SYSTEM.notice_source(reactor), Doorbell(reactor, on_change)
        self._folder = ""

    def watch(self, folder: Path) -> None:
        """Calling again takes up a folder that has been made anew, or a link that has moved."""
        before, self._folder = self._folder, real_path(str(folder))
        if before not in ("", self._folder):
            self._source.remove(before, self._hear)
        try:
            self._source.add(self._folder, self._hear)
        except OSError as error:
            if self._folder != before:
                self._log(cannot_watch(self._folder, error))

    def _hear(self, notice: Notice) -> None:
        if notice.kind is NoticeKind.LOST or self._matters(notice.path):
            self._bell.ring()


def cannot_watch(folder: str, error: OSError) -> str:
    return f"cannot watch {folder} ({error.strerror}); trying again each minute"
