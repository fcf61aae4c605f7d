"""`attach`: the TUI of a loop or a job, in this terminal."""

import math
import socket
from contextlib import closing, suppress
from pathlib import Path

import click

from claude_cron.cli.common import base_option, open_store, running_argument, say
from claude_cron.engine.names import find_running
from claude_cron.model.errors import BusyError, UserError
from claude_cron.model.loop import LoopRecord
from claude_cron.model.text import one_line
from claude_cron.store import lease
from claude_cron.store.job_files import JobFile
from claude_cron.system.broadcast import SOCKET
from claude_cron.system.escapes import is_typing, split_unfinished
from claude_cron.system.locks import Lock
from claude_cron.system.mirror import Mirror
from claude_cron.system.reactor import Outbox, Reactor, Stop
from claude_cron.views.style import paint

LOOK_AGAIN = 0.2


class _FarScreen:
    """Stands in for the child, which another process has."""

    def __init__(self, reactor: Reactor, connection: socket.socket, mirror: Mirror) -> None:
        connection.setblocking(False)
        self._reactor, self._fd, self._mirror = reactor, connection.fileno(), mirror
        self._out, self._unfinished = Outbox(reactor, self._fd), b""
        self._connection, self.ended = connection, False
        reactor.on_readable(self._fd, self._read)

    def tell(self, line: str) -> None:
        self._out.write(f"{line}\n".encode())

    def send(self, keys: bytes) -> None:
        if is_typing(keys):  # its queries have been answered over there
            self.tell(f"keys {keys.hex()}")

    def resize(self, rows: int, columns: int) -> None:
        self.tell(f"size {rows} {columns}")

    def close(self) -> None:
        self._out.close()
        self._reactor.on_readable(self._fd, None)
        self._connection.close()

    def _read(self) -> None:
        self.ended = (data := self._reactor.read(self._fd)) is None
        output, self._unfinished = split_unfinished(self._unfinished + (data or b""))
        self._mirror.show(output)


@click.command()
@running_argument
@click.option("--control", is_flag=True, help="Type to it too, and be asked its questions.")
@base_option
def attach(name: str, control: bool, base: Path) -> None:
    """Watch the live TUI of a loop or a job, run after run. Ctrl+C leaves it running."""
    with open_store(base) as store:
        target = find_running(store, name)
    connection, reactor = _connect(base, target), Reactor()
    if not (connection or _may_open_tui(base, target)):
        raise BusyError(f"{name} has no TUI open just now; `claude-cron status` shows what runs")
    if not (mirror := Mirror.open(reactor)):
        raise UserError(f"attach needs a terminal; `claude-cron logs -f --job {name}` does not")
    role = "you are in control" if control else "watching only"
    with closing(mirror), suppress(Stop):
        while connection or _may_open_tui(base, target):
            doing = role if connection else "waiting for its next run"
            mirror.set_status(paint(f"{one_line(target.name)} · {doing} · Ctrl+C detaches"))
            if connection:
                _watch(reactor, mirror, connection, control)
            else:
                reactor.sleep(LOOK_AGAIN)
            connection = _connect(base, target)
    if reactor.stopped_by:
        say(f"Detached; {target.name} goes on")
    else:
        say(
            f"{target.name} has ended"
            if isinstance(target, LoopRecord)
            else f"{name}'s Claude has ended"
        )


def _watch(reactor: Reactor, mirror: Mirror, connection: socket.socket, control: bool) -> None:
    """Show one Claude Code process, until it ends."""
    with closing(_FarScreen(reactor, connection, mirror)) as screen:
        if control:
            screen.tell("control")
        screen.resize(*mirror.size)
        mirror.attach(screen)
        try:
            reactor.wait(lambda: screen.ended, math.inf)
        finally:
            mirror.detach()


def _connect(base: Path, target: JobFile | LoopRecord) -> socket.socket | None:
    for info in _processes(base, target):
        connection = socket.socket(socket.AF_UNIX)
        if connection.connect_ex(str(Path(info.scratch, SOCKET))) == 0:
            return connection
        connection.close()
    return None


def _processes(base: Path, target: JobFile | LoopRecord) -> list[lease.LeaseInfo]:
    if isinstance(target, LoopRecord):
        return [info for info in lease.living(base) if info.owner == target.owner]
    return [info for info in lease.living(base) if info.job_key == target.name]


def _may_open_tui(base: Path, target: JobFile | LoopRecord) -> bool:
    """Whether there is anything to wait for."""
    if isinstance(target, LoopRecord):
        return lease.is_alive(base, target.owner)
    if not (target.job and target.job.has_tui):
        return False
    is_scheduled = target.job.enabled and (target.job.timetable or target.job.events)
    return bool(_processes(base, target) or (is_scheduled and Lock.of_daemon(base).holder()))
