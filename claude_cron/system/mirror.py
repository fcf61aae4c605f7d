"""The user's terminal: a child's live screen above, and one row of ours below it."""

import math
import os
import re
import signal
import termios
import tty
from collections import deque
from contextlib import suppress
from time import monotonic
from typing import Protocol

from claude_cron.model.text import printable
from claude_cron.system.escapes import is_typing, plain_controls
from claude_cron.system.reactor import Outbox, Reactor, StopSource

_CTRL_C, _CTRL_Z = b"\x03", b"\x1a"
_WHOLE_SCREEN_SCROLLS = re.compile(rb"\x1b\[(\d*);?r")
_MAY_ERASE_OUR_ROW = re.compile(rb"\x1b\[(?:[023]?J|\?1049[hl])")
_SWITCH_SCREEN = re.compile(rb"\x1b\[\?1049([hl])")
_NEEDS_HANDLING = re.compile(rb"\x1b\[[\d;]*+(?:[rJ]|\?1049)")  # any of those, in one pass
# Every mode that a full-screen program may have left on.
_PLAIN_KEYS = b"\x1b[<99u\x1b[>4m"
_PLAIN_MODES = b"".join(
    b"\x1b[?%dl" % mode for mode in (1000, 1002, 1003, 1004, 1006, 1016, 2004, 2026, 2031)
)
_MAX_PENDING_BYTES = 4 << 20


class ChildTerminal(Protocol):
    def send(self, keys: bytes) -> None: ...
    def resize(self, rows: int, columns: int) -> None: ...


class Mirror:
    @classmethod
    def open(cls, reactor: Reactor) -> Mirror | None:
        """The terminal, if we are in its foreground and it can show a screen."""
        with suppress(OSError):
            if os.tcgetpgrp(1) == os.getpgrp() and os.environ.get("TERM") != "dumb":
                return cls(reactor, os.open("/dev/tty", os.O_RDWR | os.O_NONBLOCK))
        return None

    def __init__(self, reactor: Reactor, fd: int) -> None:
        self._reactor, self._fd = reactor, fd
        self._out = Outbox(reactor, fd)
        self._child: ChildTerminal | None = None
        self._alternate = False
        self._status = ""
        self._unprinted: deque[str] = deque(maxlen=500)
        self._last_keys = b""
        self.typed_at = -math.inf
        self._measure()

        self._cooked = termios.tcgetattr(fd)
        tty.setraw(fd)
        reactor.on_readable(fd, self._read_keys)
        reactor.on_signal(signal.SIGWINCH, self._resize)

    @property
    def size(self) -> tuple[int, int]:
        return self._rows - 1, self._columns

    @property
    def is_attached(self) -> bool:
        return self._child is not None

    def print(self, text: str) -> None:
        """Add lines to the terminal: now, or when the child has left it."""
        if self._child:
            self._unprinted.append(text)
        else:
            self._out.write(b"\r\x1b[K" + text.replace("\n", "\r\n").encode() + b"\r\n")
            self._draw_status()

    def set_status(self, line: str) -> None:
        if line != self._status:
            self._status = line
            self._draw_status()

    def attach(self, child: ChildTerminal) -> None:
        self._child = child
        self._out.write(b"\r\x1b[K")
        self._reserve_row()

    def show(self, output: bytes) -> None:
        if (
            len(self._out.pending) > _MAX_PENDING_BYTES
        ):  # the terminal has stalled; the loop must not
            return
        if not _NEEDS_HANDLING.search(output):
            self._out.write(output)
            return
        if switches := _SWITCH_SCREEN.findall(output):
            self._alternate = switches[-1] == b"h"
        above = b"\x1b[\\g<1>;%dr" % (self._rows - 1)
        self._out.write(_WHOLE_SCREEN_SCROLLS.sub(above, output))
        if switches:
            self._out.write(self._margins())
        if _MAY_ERASE_OUR_ROW.search(output):
            self._draw_status()

    def detach(self) -> None:
        self._child = None
        leave = b"\x1b[?1049l" + _PLAIN_KEYS if self._alternate else b""
        self._alternate = False
        self._out.write(_PLAIN_KEYS + _PLAIN_MODES + leave)
        self._out.write(b"\x1b7\x1b[r\x1b8\x1b[0m\x1b[?25h\x1b]0;\x07\r\x1b[J")
        while self._unprinted:
            self.print(self._unprinted.popleft())
        self._draw_status()

    def close(self) -> None:
        self.set_status("")
        self._reactor.wind_down(lambda: not self._out.pending, 5)
        with suppress(termios.error):  # the terminal may be gone
            termios.tcflush(self._fd, termios.TCIFLUSH)
            termios.tcsetattr(self._fd, termios.TCSANOW, self._cooked)

    def _draw_status(self) -> None:
        # Without wrapping, the last column shows whatever is written last.
        text = f"{self._status}…" if len(printable(self._status)) > self._columns else self._status
        line = b"\x1b[0m\x1b[2K\x1b[?7l%b\x1b[0m\x1b[?7h" % text.encode()
        if len(self._out.pending) <= _MAX_PENDING_BYTES:
            row = b"\x1b7\x1b[%d;1H%b\x1b8" % (self._rows, line)
            self._out.write(row if self._child else b"\r" + line)

    def _margins(self) -> bytes:
        return b"\x1b7\x1b[1;%dr\x1b8" % (self._rows - 1)

    def _reserve_row(self) -> None:
        self._out.write(b"\x1bD\x1b[A" + self._margins())  # moves the cursor off the last row
        self._draw_status()

    def _measure(self) -> None:
        columns, rows = os.get_terminal_size(self._fd)
        self._rows, self._columns = max(rows or 24, 3), columns or 80

    def _resize(self) -> None:
        self._measure()
        if self._child:
            self._out.write(b"\x1b7\x1b[r\x1b8\x1b[J")
            self._reserve_row()
            self._child.resize(*self.size)

    def _read_keys(self) -> None:
        data = self._reactor.read(self._fd)
        if data is None:
            self._out.close()
            return
        # An encoded key can arrive in two reads.
        if _CTRL_C in plain_controls(self._last_keys + data, b"c"):
            self._reactor.stop(StopSource.CTRL_C)
            return
        self._last_keys = (self._last_keys + data)[-32:]
        # Ctrl+Z would suspend the child where no shell can bring it back.
        data = plain_controls(data, b"z").replace(_CTRL_Z, b"")
        if is_typing(data):
            self.typed_at = monotonic()
        if self._child:
            self._child.send(data)
