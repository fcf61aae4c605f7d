"""Notices from Linux, read by the event loop.

watchdog takes a thread for each watch, and walks new folders on the thread that reads for all of
them. There, one big tree or dead mount would hold up every other.
"""

import ctypes
import errno
import os
import struct
import threading
from collections.abc import Iterator

from claude_cron.system.doorbell import Doorbell
from claude_cron.system.notices import Listener, Notice, NoticeKind
from claude_cron.system.reactor import Reactor

# From inotify(7).
_MODIFY, _ATTRIB, _MOVED_FROM, _MOVED_TO, _CREATE, _DELETE = 0x2, 0x4, 0x40, 0x80, 0x100, 0x200
_DELETE_SELF, _MOVE_SELF, _OVERFLOW = 0x400, 0x800, 0x4000
_ONLY_FOLDER, _IS_FOLDER = 0x1000000, 0x40000000
_HEADER = struct.Struct("iIII")  # the watch, the mask, a cookie, and the length of the name

_ENTRY_KINDS = {
    _CREATE: NoticeKind.ADD,
    _MOVED_TO: NoticeKind.ADD,
    _DELETE: NoticeKind.UNLINK,
    _MOVED_FROM: NoticeKind.UNLINK,
}
_KINDS = {
    **_ENTRY_KINDS,
    **{mask | _IS_FOLDER: NoticeKind.FOLDER for mask in _ENTRY_KINDS},
    _MODIFY: NoticeKind.CHANGE,
    _ATTRIB: NoticeKind.MAYBE,  # `touch` causes no more than `chmod` does
    _MODIFY | _ATTRIB: NoticeKind.CHANGE,
    _DELETE_SELF: NoticeKind.FOLDER,
    _MOVE_SELF: NoticeKind.FOLDER,
}
_WANTED = sum(_ENTRY_KINDS) | _MODIFY | _ATTRIB | _DELETE_SELF | _MOVE_SELF | _ONLY_FOLDER
_LIMITS = {errno.ENOSPC: "max_user_watches", errno.EMFILE: "max_user_instances"}
_libc = ctypes.CDLL(None, use_errno=True)
type _Interest = tuple[str, Listener]


class Inotify:
    def __init__(self, reactor: Reactor) -> None:
        self._reactor = reactor
        self._lock = threading.Lock()  # never held while a path is looked up
        self._watches: dict[_Interest, int] = {}
        self._interests: dict[int, list[_Interest]] = {}
        self._fd = -1
        self._opened = Doorbell(reactor, lambda: reactor.on_readable(self._fd, self._read))

    def add(self, folder: str, listener: Listener) -> None:
        interest = folder, listener
        # A folder has one watch for all. Asking twice shows that no thread has just removed it.
        while (watch := self._watch(folder)) != self._watches.get(interest):
            self.remove(folder, listener)
            with self._lock:
                self._watches[interest] = watch
                self._interests.setdefault(watch, []).append(interest)

    def remove(self, folder: str, listener: Listener) -> None:
        with self._lock:
            if watch := self._watches.pop((folder, listener), None):
                self._interests[watch].remove((folder, listener))
                if not self._interests[watch]:
                    del self._interests[watch]
                    _libc.inotify_rm_watch(self._fd, watch)

    def _watch(self, folder: str) -> int:
        with self._lock:
            if self._fd < 0:  # not sooner, so that a failure is tried again like any other
                self._fd = _checked(_libc.inotify_init1(os.O_CLOEXEC | os.O_NONBLOCK))
                self._opened.ring()
        return _checked(_libc.inotify_add_watch(self._fd, os.fsencode(folder), _WANTED))

    def _read(self) -> None:
        for watch, mask, name in _events(self._reactor.read(self._fd) or b""):
            if mask & _OVERFLOW:
                for listener in {listener for _, listener in self._watches.copy()}:
                    listener(Notice(NoticeKind.LOST, ""))
            elif kind := _KINDS.get(mask):
                for folder, listener in tuple(self._interests.get(watch, ())):
                    listener(Notice(kind, os.path.join(folder, name) if name else folder))


def _events(data: bytes) -> Iterator[tuple[int, int, str]]:
    end = 0
    while end < len(data):
        watch, mask, _, length = _HEADER.unpack_from(data, end)
        end += _HEADER.size + length
        yield watch, mask, os.fsdecode(data[end - length : end].rstrip(b"\0"))


def _checked(result: int) -> int:
    if result >= 0:
        return result
    number = ctypes.get_errno()
    limit = _LIMITS.get(number)
    raise OSError(number, f"fs.inotify.{limit} is used up" if limit else os.strerror(number))
