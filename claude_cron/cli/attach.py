"""`attach`: a running job's TUI, in this terminal."""

import math
import socket
from contextlib import closing, suppress
from pathlib import Path

import click

from claude_cron.cli.common import base_option, job_argument, say
from claude_cron.model.errors import BusyError, UserError
from claude_cron.model.text import one_line
from claude_cron.store import lease
from claude_cron.system.broadcast import SOCKET
from claude_cron.system.escapes import is_typing, split_unfinished
from claude_cron.system.mirror import Mirror
from claude_cron.system.reactor import Outbox, Reactor, Stop
from claude_cron.views.style import paint


class _FarScreen:
    """Stands in for the child, which another process has."""

    def __init__(self, reactor: Reactor, connection: socket.socket, mirror: Mirror) -> None:
        connection.setblocking(False)
        self._reactor, self._fd, self._mirror = reactor, connection.fileno(), mirror
        self._out, self._unfinished = Outbox(reactor, self._fd), b""
        self.ended = False
        reactor.on_readable(self._fd, self._read)

    def tell(self, line: str) -> None:
        self._out.write(f"{line}\n".encode())

    def send(self, keys: bytes) -> None:
        if is_typing(keys):  # its queries have been answered over there
            self.tell(f"keys {keys.hex()}")

    def resize(self, rows: int, columns: int) -> None:
        self.tell(f"size {rows} {columns}")

    def _read(self) -> None:
        self.ended = (data := self._reactor.read(self._fd)) is None
        output, self._unfinished = split_unfinished(self._unfinished + (data or b""))
        self._mirror.show(output)


@click.command()
@job_argument
@click.option("--control", is_flag=True, help="Type to it too, and be asked its questions.")
@base_option
def attach(name: str, control: bool, base: Path) -> None:
    """Watch the live TUI of a job, or of a loop by its name. Ctrl+C leaves it running."""
    connection, reactor = _connect(base, name), Reactor()
    if not (mirror := Mirror.open(reactor)):
        raise UserError(f"attach needs a terminal; `claude-cron logs -f --job {name}` does not")
    with closing(mirror), suppress(Stop):
        screen = _FarScreen(reactor, connection, mirror)
        if control:
            screen.tell("control")
        screen.resize(*mirror.size)
        mirror.attach(screen)
        role = "you are in control" if control else "watching only"
        mirror.set_status(paint(f"{one_line(name)} · {role} · Ctrl+C detaches"))
        try:
            reactor.wait(lambda: screen.ended, math.inf)
        finally:
            mirror.detach()
    say(f"{name}'s Claude has ended" if screen.ended else f"Detached; {name} goes on")


def _connect(base: Path, name: str) -> socket.socket:
    running = [(e.job, Path(e.scratch, SOCKET)) for e in lease.living(base)]
    running = [(job, path) for job, path in running if path.exists()]
    for path in (path for job, path in running if job == name):
        with suppress(OSError):
            (connection := socket.socket(socket.AF_UNIX)).connect(str(path))
            return connection
    others = ", ".join(sorted({job for job, _ in running}))
    hint = f"these have: {others}" if others else "`claude-cron status` shows what runs"
    raise BusyError(f"{name} has no TUI open just now; {hint}")
