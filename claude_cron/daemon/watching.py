"""Word of changed files, brought from watchdog's thread onto the event loop."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer

from claude_cron.terminal.reactor import Reactor

_WRITES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
]


class FolderWatch(events.FileSystemEventHandler):
    def __init__(
        self,
        reactor: Reactor,
        folder: Path,
        matters: Callable[[str], bool],
        on_change: Callable[[], None],
    ) -> None:
        self._reactor, self._matters, self._on_change = reactor, matters, on_change
        self._reader, self._writer = os.pipe()
        os.set_blocking(self._writer, False)
        reactor.on_readable(self._reader, self._notify)
        observer = Observer()
        observer.schedule(self, str(folder), event_filter=_WRITES)
        observer.start()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        paths = event.src_path, event.dest_path
        if any(self._matters(os.path.basename(os.fsdecode(path))) for path in paths):
            with suppress(BlockingIOError):
                os.write(self._writer, b".")

    def _notify(self) -> None:
        self._reactor.read(self._reader)
        self._on_change()
