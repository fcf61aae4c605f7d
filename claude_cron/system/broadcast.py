"""A child's screen, offered on a socket to whoever attaches, beside our own terminal if any.

A viewer sends lines: `size ROWS COLUMNS`, `control`, and `keys HEX`. It gets the child's output.
"""

import math
import re
import socket
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import monotonic

from claude_cron.system.escapes import identity
from claude_cron.system.mirror import Mirror, Shown
from claude_cron.system.reactor import Outbox, Reactor

UNWATCHED_SIZE = 40, 120
SOCKET = "attach"
ATTENDED = "attended"  # this file exists while a person can answer
_SMALLEST = 15, 50  # at which a screen can still be recognised
_MOST_BEHIND = 1 << 20
_MODE = re.compile(rb"\x1b\[\?(1049|2004|25)[hl]")


class _Remote:
    def __init__(self, reactor: Reactor, connection: socket.socket) -> None:
        connection.setblocking(False)
        self.connection, self.out = connection, Outbox(reactor, connection.fileno())
        self.unfinished = b""
        self.size: tuple[int, int] | None = None
        self.controls = False


class Broadcast:
    def __init__(self, reactor: Reactor, folder: Path, mirror: Mirror | None) -> None:
        self._reactor, self._folder, self._mirror = reactor, folder, mirror
        self._child: Shown | None = None
        self._listener: socket.socket | None = None
        self._remotes: list[_Remote] = []
        self._modes: dict[bytes, bytes] = {}
        self._held: bytearray | None = None
        self._typed_at = -math.inf

    @property
    def attended(self) -> bool:
        return bool(self._mirror) or any(remote.controls for remote in self._remotes)

    @property
    def typed_at(self) -> float:
        return max(self._typed_at, self._mirror.typed_at if self._mirror else -math.inf)

    @property
    def size(self) -> tuple[int, int]:
        """What fits on every terminal that shows it."""
        sizes = [r.size for r in self._remotes if r.size] + [m.size for m in [self._mirror] if m]
        rows, columns = zip(*sizes or [UNWATCHED_SIZE], strict=True)
        return min(rows), min(columns)

    def attach(self, child: Shown) -> None:
        self._child, self._modes = child, {}
        if self._mirror:
            self._mirror.attach(child)
        self._mark_attended()
        self._listener = socket.socket(socket.AF_UNIX)
        with suppress(OSError):  # the run matters more than the view of it
            self._listener.bind(str(self._folder / SOCKET))  # the folder is the user's alone
            self._listener.listen()
            self._reactor.on_readable(
                self._listener.fileno(), partial(self._accept, self._listener)
            )

    def show(self, output: bytes) -> None:
        if self._mirror:
            self._mirror.show(output)
        elif self._child:
            self._child.send(identity(output))
        self._modes |= {match[1]: match[0] for match in _MODE.finditer(output)}
        for remote in list(self._remotes):
            remote.out.write(output)
            if len(remote.out.pending) > _MOST_BEHIND:
                self._drop(remote)

    def hold_keys(self, held: bool) -> None:
        if self._mirror:
            self._mirror.hold_keys(held)
        keys, self._held = self._held, bytearray() if held else None
        if keys:
            self._type(bytes(keys))

    def detach(self) -> None:
        self._child = self._held = None
        if self._mirror:
            self._mirror.detach()
        for remote in list(self._remotes):
            self._drop(remote)
        if self._listener:
            self._reactor.on_readable(self._listener.fileno(), None)
            self._listener.close()
            (self._folder / SOCKET).unlink(missing_ok=True)

    def _accept(self, listener: socket.socket) -> None:
        remote = _Remote(self._reactor, listener.accept()[0])
        remote.out.write(b"".join(self._modes.values()))
        self._remotes.append(remote)
        self._reactor.on_readable(remote.connection.fileno(), partial(self._listen, remote))

    def _listen(self, remote: _Remote) -> None:
        if (data := self._reactor.read(remote.connection.fileno())) is None:
            return self._drop(remote)
        *lines, remote.unfinished = (remote.unfinished + data).split(b"\n")
        for line in lines:
            with suppress(ValueError):
                self._obey(remote, line.decode().split())
        return None

    def _obey(self, remote: _Remote, words: list[str]) -> None:
        match words:
            case ["size", rows, columns]:
                remote.size = max(int(rows), _SMALLEST[0]), max(int(columns), _SMALLEST[1])
                if self._child:  # only a change of size makes a program draw everything again
                    self._child.resize(self.size[0], self.size[1] - 1)
                self._reactor.after(0.1, self._fit)
            case ["control"]:
                remote.controls = True
                self._mark_attended()
            case ["keys", keys] if remote.controls:
                self._typed_at = monotonic()
                self._type(bytes.fromhex(keys))

    def _type(self, keys: bytes) -> None:
        if self._held is not None:
            self._held += keys
        elif self._child:
            self._child.send(keys)

    def _fit(self) -> None:
        if self._child:
            self._child.resize(*self.size)

    def _drop(self, remote: _Remote) -> None:
        self._remotes.remove(remote)
        self._reactor.on_readable(remote.connection.fileno(), None)
        remote.out.close()
        remote.connection.close()
        self._mark_attended()
        self._fit()

    def _mark_attended(self) -> None:
        with suppress(OSError):
            marker = self._folder / ATTENDED
            marker.touch() if self.attended else marker.unlink(missing_ok=True)
