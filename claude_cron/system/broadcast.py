"""A child's screen, shown on our own terminal if there is one, and on a socket for `attach`.

A client sends lines: `size ROWS COLUMNS`, `control`, and `keys HEX`. It gets the child's output.
"""

import math
import re
import socket
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import monotonic

from claude_cron.system.escapes import query_replies
from claude_cron.system.mirror import ChildTerminal, Mirror
from claude_cron.system.reactor import Outbox, Reactor

_DEFAULT_SIZE = 40, 120
SOCKET = "attach"
ATTENDED = "attended"  # this file exists while a person can answer
_MIN_SIZE = 15, 50  # at which a screen can still be recognised
_MAX_PENDING_BYTES = 1 << 20
_MODE = re.compile(rb"\x1b\[\?(1049|2004|25)[hl]")


class _Client:
    def __init__(self, reactor: Reactor, connection: socket.socket) -> None:
        connection.setblocking(False)
        self.connection, self.out = connection, Outbox(reactor, connection.fileno())
        self.unfinished = b""
        self.size: tuple[int, int] | None = None
        self.controls = False


class Broadcast:
    def __init__(self, reactor: Reactor, folder: Path, mirror: Mirror | None) -> None:
        self._reactor, self._folder, self._mirror = reactor, folder, mirror
        self._child: ChildTerminal | None = None
        self._listener: socket.socket | None = None
        self._clients: list[_Client] = []
        self._modes: dict[bytes, bytes] = {}
        self._held_keys: bytearray | None = None
        self._typed_at = -math.inf

    @property
    def attended(self) -> bool:
        return bool(self._mirror) or any(client.controls for client in self._clients)

    @property
    def typed_at(self) -> float:
        return max(self._typed_at, self._mirror.typed_at if self._mirror else -math.inf)

    @property
    def size(self) -> tuple[int, int]:
        """The largest size that fits on every terminal that shows the child."""
        sizes = [each.size for each in (*self._clients, self._mirror) if each and each.size]
        rows, columns = zip(*sizes or [_DEFAULT_SIZE], strict=True)
        return min(rows), min(columns)

    def attach(self, child: ChildTerminal) -> None:
        self._child, self._modes = child, {}
        if self._mirror:
            self._mirror.attach(self)  # so that its keys are held like any client's
        self._update_attended_file()
        self._listener = listener = socket.socket(socket.AF_UNIX)
        with suppress(OSError):  # the run goes on, even if nobody can attach
            listener.bind(str(self._folder / SOCKET))  # only the user can enter the folder
            listener.listen()
            self._reactor.on_readable(listener.fileno(), partial(self._accept, listener))

    def show(self, output: bytes) -> None:
        if self._mirror:
            self._mirror.show(output)
        elif self._child:
            self._child.send(query_replies(output))
        self._modes |= {match[1]: match[0] for match in _MODE.finditer(output)}
        for client in list(self._clients):
            client.out.write(output)
            if len(client.out.pending) > _MAX_PENDING_BYTES:
                self._drop(client)

    def send(self, keys: bytes) -> None:
        if self._held_keys is not None:
            self._held_keys += keys
        elif self._child:
            self._child.send(keys)

    def resize(self, rows: int, columns: int) -> None:
        if self._child:
            self._child.resize(rows, columns)

    def hold_keys(self, held: bool) -> None:
        """Buffer people's keys while we type to the child, and send them afterwards."""
        keys = self._held_keys
        self._held_keys = bytearray() if held else None
        if keys:
            self.send(bytes(keys))

    def detach(self) -> None:
        self._child = self._held_keys = None
        if self._mirror:
            self._mirror.detach()
        for client in list(self._clients):
            self._drop(client)
        if self._listener:
            self._reactor.on_readable(self._listener.fileno(), None)
            self._listener.close()
            (self._folder / SOCKET).unlink(missing_ok=True)

    def _accept(self, listener: socket.socket) -> None:
        client = _Client(self._reactor, listener.accept()[0])
        client.out.write(b"".join(self._modes.values()))
        self._clients.append(client)
        self._reactor.on_readable(client.connection.fileno(), partial(self._read_from, client))

    def _read_from(self, client: _Client) -> None:
        if (data := self._reactor.read(client.connection.fileno())) is None:
            return self._drop(client)
        *lines, client.unfinished = (client.unfinished + data).split(b"\n")
        for line in lines:
            with suppress(ValueError):
                self._handle(client, line.decode().split())
        return None

    def _handle(self, client: _Client, words: list[str]) -> None:
        match words:
            case ["size", rows, columns]:
                client.size = max(int(rows), _MIN_SIZE[0]), max(int(columns), _MIN_SIZE[1])
                # Only a change of size makes a program draw everything again.
                self.resize(self.size[0], self.size[1] - 1)
                self._reactor.after(0.1, self._resize_child)
            case ["control"]:
                client.controls = True
                self._update_attended_file()
            case ["keys", keys] if client.controls:
                self._typed_at = monotonic()
                self.send(bytes.fromhex(keys))

    def _resize_child(self) -> None:
        self.resize(*self.size)

    def _drop(self, client: _Client) -> None:
        self._clients.remove(client)
        self._reactor.on_readable(client.connection.fileno(), None)
        client.out.close()
        client.connection.close()
        self._update_attended_file()
        self._resize_child()

    def _update_attended_file(self) -> None:
        with suppress(OSError):
            if self.attended:
                (self._folder / ATTENDED).touch()
            else:
                (self._folder / ATTENDED).unlink(missing_ok=True)
