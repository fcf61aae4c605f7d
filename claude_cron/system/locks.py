"""One daemon for a folder, and one run for a job. The kernel frees a lock when its holder dies."""

import fcntl
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from claude_cron.model.errors import UserError
from claude_cron.system.files import open_private


class Lock:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._fd: int | None = None

    @classmethod
    def of_job(cls, base: Path, name: str) -> Lock:
        return cls(base / "locks" / f"{name}.job")

    @classmethod
    def of_daemon(cls, base: Path) -> Lock:
        return cls(base / "locks" / "daemon")

    @classmethod
    def of_sender(cls, base: Path) -> Lock:
        return cls(base / "locks" / "courier")  # the name that a sender of 0.1.0 holds it by

    def acquire(self) -> bool:
        fd = open_private(self._path)
        if not re.fullmatch(rb"[ \d\0]{10}|", os.pread(fd, 11, 0)):
            os.close(fd)
            raise UserError(f"{self._path} is not our lock; move it, or give another --base-dir")
        for _ in range(5):  # somebody who only looks holds it for an instant
            try:
                fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.005)
            else:
                self._fd = fd
                os.pwrite(fd, b"%10d" % os.getpid(), 0)
                return True
        os.close(fd)
        return False

    def release(self) -> None:
        if self._fd is not None:
            os.ftruncate(self._fd, 0)
            os.close(self._fd)
            self._fd = None

    def is_at_its_path(self) -> bool:
        """Whether we hold it, and others would find it."""
        with suppress(FileNotFoundError):
            return self._fd is not None and os.path.samestat(os.fstat(self._fd), self._path.stat())
        return False

    def holder(self) -> int | None:
        """The process that holds it."""
        try:
            with self._path.open("rb") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return int(file.read() or 0) or None
        except FileNotFoundError:
            pass
        return None


class FairLock:
    """A lock that its holder cannot take again at once while another process waits for it.

    Whoever waits holds a second lock, which all have to pass.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._fd: int | None = None

    def acquire(self, pause: Callable[[], None]) -> None:
        """`pause` is called for as long as another has the lock, and may raise."""
        if self._fd is None:
            place_in_line = _flock_patiently(self._path.with_suffix(".next"), pause)
            try:
                self._fd = _flock_patiently(self._path, pause)
            finally:
                os.close(place_in_line)

    def try_acquire(self) -> bool:
        def give_up() -> None:
            raise BlockingIOError

        with suppress(BlockingIOError):
            self.acquire(give_up)
        return self._fd is not None

    def release(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None


class SharedLock:
    """Shows that some process uses a thing."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._fd: int | None = None

    def acquire(self) -> None:
        if self._fd is None:
            self._fd = open_private(self._path)
            fcntl.flock(self._fd, fcntl.LOCK_SH)

    def release(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None

    def is_held(self) -> bool:
        with open(open_private(self._path), "rb") as file:
            return not _try_flock(file.fileno())


def _flock_patiently(path: Path, pause: Callable[[], None]) -> int:
    fd = open_private(path)
    try:
        while not _try_flock(fd):
            pause()
    except BaseException:
        os.close(fd)
        raise
    return fd


def _try_flock(fd: int) -> bool:
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
