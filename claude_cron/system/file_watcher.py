"""Word of changed files, brought from watchdog's threads onto the event loop."""

import os
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from claude_cron.system.reactor import Reactor

Place = tuple[str, bool]  # a folder, and whether those below it count too
_KINDS: dict[type[events.FileSystemEvent], str] = {
    events.FileCreatedEvent: "add",
    events.FileModifiedEvent: "change",
    events.FileAttribEvent: "change",  # all that `touch` causes
    events.FileDeletedEvent: "unlink",
    events.FileMovedEvent: "unlink",
    events.DirCreatedEvent: "folder",
    events.DirDeletedEvent: "gone",
    events.DirMovedEvent: "gone",
    events.EventsLostEvent: "lost",
}


class Change(NamedTuple):
    kind: str
    path: str

    @property
    def is_folder(self) -> bool:
        return self.kind in ("folder", "gone")


class FileWatcher(events.FileSystemEventHandler):
    def __init__(
        self,
        reactor: Reactor,
        matters: Callable[[str], object],
        on_change: Callable[[], None],
        log: Callable[[str], None],
    ) -> None:
        self._reactor, self._matters, self._on_change, self._log = reactor, matters, on_change, log
        self._changes: deque[Change] = deque()
        self._watches: dict[Place, ObservedWatch | None] = {}
        self.heard_at = 0.0
        self._reader, self._writer = os.pipe()
        os.set_blocking(self._writer, False)
        reactor.on_readable(self._reader, self._notify)
        self._observer = Observer()
        self._observer.start()

    def watch(self, places: set[Place]) -> None:
        """These, and no others."""
        for place in self._watches.keys() - places:
            if watch := self._watches.pop(place):
                self._observer.unschedule(watch)
        for place in places:
            if not self._watches.get(place):
                self._watches[place] = self._begin(place)

    def take(self) -> list[Change]:
        changes = []
        while self._changes:  # to the last, since only a first one wakes the loop
            changes.append(self._changes.popleft())
        # A watch ends with its folder, even if another of that name has been made since.
        remade = {change.path for change in changes if change.is_folder}
        if ended := {place for place in self._watches if place[0] in remade}:
            self.watch(self._watches.keys() - ended)
        return changes

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        kind = _KINDS.get(type(event), "change")
        arrival = Change("folder" if event.is_directory else "add", os.fsdecode(event.dest_path))
        for change in Change(kind, os.fsdecode(event.src_path)), arrival:
            if change.path and self._matters(change.path):
                self._changes.append(change)
                self.heard_at = time.time()
                if len(self._changes) == 1:
                    with suppress(BlockingIOError):
                        os.write(self._writer, b".")

    def _begin(self, place: Place) -> ObservedWatch | None:
        folder, deep = place
        try:
            return self._observer.schedule(self, folder, recursive=deep, event_filter=[*_KINDS])
        except OSError as error:
            if place not in self._watches:
                self._log(f"cannot watch {folder} ({error}); trying again each minute")
        return None

    def _notify(self) -> None:
        self._reactor.read(self._reader)
        self._on_change()
