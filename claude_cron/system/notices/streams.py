"""Notices from watchdog, for macOS. There one stream of FSEvents covers a whole tree."""

import os
import threading
from contextlib import suppress
from pathlib import PurePath

from watchdog import events
from watchdog.observers import Observer

from claude_cron.system.notices import Listener, Notice, NoticeKind

_KINDS: dict[type[events.FileSystemEvent], NoticeKind] = {
    events.FileCreatedEvent: NoticeKind.ADD,
    events.FileModifiedEvent: NoticeKind.CHANGE,
    events.FileAttribEvent: NoticeKind.MAYBE,  # `touch` causes no more than `chmod` does
    events.FileDeletedEvent: NoticeKind.UNLINK,
    events.FileMovedEvent: NoticeKind.UNLINK,
    events.DirCreatedEvent: NoticeKind.FOLDER,
    events.DirDeletedEvent: NoticeKind.FOLDER,
    events.DirMovedEvent: NoticeKind.FOLDER,
    events.EventsLostEvent: NoticeKind.LOST,
}


class _Stream(events.FileSystemEventHandler):
    """It has an observer of its own, since one that hangs holds up all of its watches."""

    def __init__(self, root: str) -> None:
        self.root, self._status = root, os.stat(root)
        self.listeners: dict[str, frozenset[Listener]] = {}  # by folder
        self.observer = Observer()
        # Told to keep to one level, watchdog drops the news of a folder that is made in it.
        self.observer.schedule(self, root, recursive=True, event_filter=[*_KINDS])
        self.observer.start()

    def is_alive(self) -> bool:
        """A stream ends with its root, even if another of that name has been made since."""
        with suppress(OSError):
            is_running = any(each.is_alive() for each in self.observer.emitters.copy())
            return is_running and os.path.samestat(self._status, os.stat(self.root))
        return False

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        kind, path = _KINDS.get(type(event), NoticeKind.MAYBE), os.fsdecode(event.src_path)
        if kind in (NoticeKind.ADD, NoticeKind.CHANGE) and not _was_last_written(path):
            kind = NoticeKind.MAYBE
        self._tell(Notice(kind, path))
        if arrival := os.fsdecode(event.dest_path):
            self._tell(Notice(NoticeKind.FOLDER if event.is_directory else NoticeKind.ADD, arrival))

    def _tell(self, notice: Notice) -> None:
        is_lost = notice.kind is NoticeKind.LOST
        folders = self.listeners.copy() if is_lost else (notice.path, os.path.dirname(notice.path))
        for listener in {each for folder in folders for each in self.listeners.get(folder, ())}:
            listener(notice)


class Streams:
    def __init__(self) -> None:
        self._lock = threading.Lock()  # never held while a path is looked up
        self._by_root: dict[str, _Stream] = {}
        self._by_interest: dict[tuple[str, Listener], _Stream] = {}

    def add(self, folder: str, listener: Listener) -> None:
        while (stream := self._covering(folder)) is not self._by_interest.get((folder, listener)):
            self.remove(folder, listener)
            with self._lock:  # the next round shows that no thread has just stopped the stream
                self._by_interest[folder, listener] = stream
                stream.listeners[folder] = stream.listeners.get(folder, frozenset()) | {listener}

    def remove(self, folder: str, listener: Listener) -> None:
        with self._lock:
            if not (stream := self._by_interest.pop((folder, listener), None)):
                return
            stream.listeners[folder] -= {listener}
            if not stream.listeners[folder]:
                del stream.listeners[folder]
            if stream.listeners:
                return
            if self._by_root.get(stream.root) is stream:
                del self._by_root[stream.root]
        stream.observer.stop()

    def _covering(self, folder: str) -> _Stream:
        for root in folder, *map(str, PurePath(folder).parents):
            if (stream := self._by_root.get(root)) and stream.is_alive():
                return stream
        self._by_root[folder] = stream = _Stream(folder)
        return stream


def _was_last_written(path: str) -> bool:
    """FSEvents repeats a file's earlier flags, so it may report a `chmod` as a write."""
    with suppress(OSError):
        status = os.lstat(path)
        return status.st_mtime_ns == status.st_ctime_ns
    return False
