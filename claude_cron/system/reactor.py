"""The process's one event loop: descriptors, signals and the ends of child processes."""

import math
import os
import select
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from time import monotonic

from claude_cron.model.outcome import Cause
from claude_cron.system.clock import note_wait

STOP_TIMEOUT = 0.55  # how long anything may take to wind down once the user says stop
LONGEST_SLEEP = 60  # a timeout does not count a suspend, so the wall clock needs a look
_Handlers = dict[int, Callable[[], None]]  # by descriptor


class StopSource(StrEnum):
    """What told the process to stop. Each value completes the words "stopped by"."""

    CTRL_C = "Ctrl+C"
    QUIT_KEY = "q"
    COMMAND = "`claude-cron stop`"
    CLOSED_PIPE = "a closed pipe"
    SIGTERM = "SIGTERM"
    SIGHUP = "SIGHUP"


class Stop(Exception):
    """The process is to end."""

    def __init__(self, source: StopSource) -> None:
        super().__init__(source)
        self.source = source
        # These signals come at a reboot, or when a terminal is lost: nobody may have meant them.
        by_system = source in (StopSource.SIGTERM, StopSource.SIGHUP)
        self.cause = Cause.SIGNAL if by_system else Cause.USER


class Reactor:
    def __init__(self) -> None:
        self._readers: _Handlers = {}
        self._writers: _Handlers = {}
        self._signals: dict[int, Callable[[], object]] = {}
        self._children: dict[int, Callable[[int], None]] = {}
        self._alarms: dict[Callable[[], None], float] = {}
        self._is_input_paused = False
        self.stopped_by: StopSource | None = None
        self._stop_by = math.inf

        self._signal_pipe, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        self.on_readable(self._signal_pipe, self._take_signals)
        self.on_signal(signal.SIGCHLD, self.reap)
        self.on_signal(signal.SIGINT, lambda: self.stop(StopSource.CTRL_C))
        self.on_signal(signal.SIGTERM, lambda: self.stop(StopSource.SIGTERM))
        self.on_signal(signal.SIGUSR1, lambda: self.stop(StopSource.COMMAND))
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as it is under nohup
            self.on_signal(signal.SIGHUP, lambda: self.stop(StopSource.SIGHUP))

    def on_readable(self, fd: int, handler: Callable[[], None] | None) -> None:
        _set_handler(self._readers, fd, handler)

    def on_writable(self, fd: int, handler: Callable[[], None] | None) -> None:
        _set_handler(self._writers, fd, handler)

    def on_signal(self, number: int, handler: Callable[[], object]) -> None:
        self._signals[number] = handler
        signal.signal(number, lambda *_: None)

    def on_exit(self, pid: int, handler: Callable[[int], None]) -> None:
        self._children[pid] = handler

    def after(self, delay: float, handler: Callable[[], None]) -> None:
        """Call the handler later. Asking again for the same handler moves the call."""
        self._alarms[handler] = monotonic() + delay

    def read(self, fd: int) -> bytes | None:
        """What has arrived; None at the end of input, where the descriptor is watched no more."""
        try:
            if data := os.read(fd, 1 << 16):
                return data
        except BlockingIOError:
            return b""
        except OSError:  # how Linux reports the end of a terminal
            pass
        self.on_readable(fd, None)
        return None

    def stop(self, source: StopSource) -> None:
        if self.stopped_by is None:
            self.stopped_by = source
            self._stop_by = monotonic() + STOP_TIMEOUT

    def step(self, timeout: float) -> None:
        """Handle what happens next, or nothing if the timeout comes first. Raises Stop."""
        if self.stopped_by is None:
            self._dispatch(timeout)
        if self.stopped_by is not None:
            raise Stop(self.stopped_by)

    def wait(self, done: Callable[[], object], timeout: float, poll: float = math.inf) -> bool:
        """Step until `done()`, which is asked after each event and every `poll` seconds."""
        deadline = monotonic() + timeout
        while not done():
            if (left := deadline - monotonic()) <= 0:
                return False
            self.step(min(left, poll))
        return True

    def sleep(self, seconds: float) -> None:
        """Handle events for that long. Raises Stop."""
        self.wait(lambda: False, seconds)

    def wind_down(self, done: Callable[[], object], timeout: float, poll: float = 0.01) -> bool:
        """Wait while cleaning up: a stop does not interrupt this, but cuts it short."""
        deadline = monotonic() + timeout
        least = monotonic() + min(timeout, 0.1)
        while not done():
            if (left := min(deadline, max(self._stop_by, least)) - monotonic()) <= 0:
                return False
            self._dispatch(min(left, poll))
        return True

    @contextmanager
    def input_paused(self) -> Iterator[None]:
        """Waits within read nothing but signals, so whoever writes to us has to wait too."""
        was_paused, self._is_input_paused = self._is_input_paused, True
        try:
            yield
        finally:
            self._is_input_paused = was_paused

    def outwait(self, done: Callable[[], object], timeout: float) -> None:
        """Wait, though we have been told to stop."""
        self._stop_by = max(self._stop_by, monotonic() + timeout)
        self.wind_down(done, timeout)

    def reap(self) -> bool:
        """Collect every child that has ended, adopted ones too. True if any is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if handler := self._children.pop(ended[0], None):
                    handler(os.waitstatus_to_exitcode(ended[1]))
        except ChildProcessError:
            return False
        return True

    def _dispatch(self, timeout: float) -> None:
        alarm = min(self._alarms.values(), default=math.inf) - monotonic()
        timeout = max(min(timeout, alarm, LONGEST_SLEEP), 0)
        readers = [self._signal_pipe] if self._is_input_paused else self._readers
        began = monotonic()
        # Unlike its successors, `select` takes terminals on macOS and plain files on Linux.
        readable, writable, _ = select.select(readers, self._writers, (), timeout)
        note_wait(timeout, took=monotonic() - began)
        for handlers, ready in (self._readers, readable), (self._writers, writable):
            for fd in ready:
                if handler := handlers.get(fd):
                    handler()
        for handler in [each for each, due in self._alarms.items() if due <= monotonic()]:
            del self._alarms[handler]
            handler()

    def _take_signals(self) -> None:
        for number in set(os.read(self._signal_pipe, 4096)):
            if handler := self._signals.get(number):
                handler()


def _set_handler(handlers: _Handlers, fd: int, handler: Callable[[], None] | None) -> None:
    if handler:
        handlers[fd] = handler
    else:
        handlers.pop(fd, None)


class Outbox:
    """Writes that never block: what the reader has no room for waits here."""

    def __init__(self, reactor: Reactor, fd: int) -> None:
        self._reactor = reactor
        self._fd = fd
        # A descriptor shared with the user's shell must stay blocking, so it gets safe portions.
        self._may_block = os.get_blocking(fd)
        self._portion = select.PIPE_BUF if self._may_block else 1 << 16
        self.pending = bytearray()
        self.broken = False

    def write(self, data: bytes) -> None:
        if data and not self.broken:
            self.pending += data
            self._flush()

    def drain(self) -> None:
        """Wait for the reader. Input waits too: its handlers would add more, and call this."""
        with self._reactor.input_paused():
            self._reactor.wind_down(lambda: not self.pending, math.inf, poll=math.inf)

    def close(self) -> None:
        self.broken = True
        self.pending.clear()
        self._reactor.on_writable(self._fd, None)

    def _has_room(self) -> bool:
        return bool(select.select([], [self._fd], [], 0)[1])

    def _flush(self) -> None:
        try:
            with suppress(BlockingIOError):
                while self.pending and (not self._may_block or self._has_room()):
                    del self.pending[: os.write(self._fd, self.pending[: self._portion])]
        except ConnectionError:
            self.close()
        except OSError:  # a full disk may have room for the next line
            self.pending.clear()
        self._reactor.on_writable(self._fd, self._flush if self.pending else None)
