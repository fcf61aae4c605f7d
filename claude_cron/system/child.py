"""A program in a pseudo-terminal."""

import os
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from time import monotonic
from typing import Any, Protocol

import pexpect

from claude_cron.system.escapes import query_replies, split_unfinished
from claude_cron.system.processes import EXIT_TIMEOUT, end_group
from claude_cron.system.reactor import Outbox, Reactor
from claude_cron.system.screen import Screen

_CANNOT_EXECUTE = 126  # as a shell says it


class Viewer(Protocol):
    """What shows a child to people, and lets them type to it."""

    @property
    def attended(self) -> bool: ...
    @property
    def typed_at(self) -> float: ...
    @property
    def size(self) -> tuple[int, int]: ...
    def attach(self, child: Child) -> None: ...
    def show(self, output: bytes) -> None: ...
    def hold_keys(self, held: bool) -> None: ...
    def detach(self) -> None: ...


class Child:
    def __init__(
        self,
        reactor: Reactor,
        command: Sequence[str],
        *,
        cwd: str,
        env: Mapping[str, str],
        stdin: Path | None = None,
        viewer: Viewer,
    ) -> None:
        size = viewer.size
        self._pty = _spawn(command, cwd, env, stdin, size)
        self._pty.ptyproc.delayafterclose = 0
        self._reactor = reactor
        self._viewer: Viewer | None = viewer
        self._fd = self._pty.child_fd
        self._unfinished = b""
        self.pid: int = self._pty.pid
        self.screen = Screen(*size)
        self.output_at = monotonic()
        self.exit_status: int | None = None

        os.set_blocking(self._fd, False)
        os.set_inheritable(self._fd, False)  # or another child could keep it from hanging up
        self._keys = Outbox(reactor, self._fd)
        reactor.on_readable(self._fd, self._read)
        reactor.on_exit(self.pid, self._exited)
        viewer.attach(self)

    def send(self, keys: bytes) -> None:
        self._keys.write(keys)

    def resize(self, rows: int, columns: int) -> None:
        self.screen.resize(rows, columns)
        self._pty.setwinsize(rows, columns)

    def close(self, exit_timeout: float = EXIT_TIMEOUT) -> None:
        if self._viewer:
            self._viewer.detach()
            self._viewer = None
        end_group(self._reactor, self.pid, exit_timeout)
        self._reactor.on_readable(self._fd, None)
        self._keys.close()
        self._pty.ptyproc.terminated = True  # the reactor does the reaping
        self._pty.close()

    def _exited(self, status: int) -> None:
        self._read()
        self.exit_status = status

    def _read(self) -> None:
        if self._pty.closed:
            return
        data = self._reactor.read(self._fd)
        if not data:
            return
        output, self._unfinished = split_unfinished(self._unfinished + data)
        if self._viewer:
            self._viewer.show(output)
        else:
            self.send(query_replies(output))
        self.screen.feed(output)
        self.output_at = monotonic()


def _spawn(
    command: Sequence[str],
    cwd: str,
    env: Mapping[str, str],
    stdin: Path | None,
    size: tuple[int, int],
) -> Any:  # pexpect's stubs leave out the ptyprocess beneath
    def prepare() -> None:
        os.chdir(cwd)  # ptyprocess passes on an error from here, but none from its own `cwd`
        for number in signal.SIGPIPE, signal.SIGHUP, signal.SIGXFSZ:
            signal.signal(number, signal.SIG_DFL)
        if stdin:
            os.dup2(os.open(stdin, os.O_RDONLY), 0)

    try:
        with _child_ends_on_error():
            return pexpect.spawn(
                command[0], list(command[1:]), env=env, dimensions=size, preexec_fn=prepare
            )
    except pexpect.ExceptionPexpect as error:
        raise FileNotFoundError(str(error)) from None


@contextmanager
def _child_ends_on_error() -> Iterator[None]:
    """An error between fork and exec must not unwind the child's copy of our stack."""
    parent = os.getpid()
    try:
        yield
    except BaseException as error:
        if os.getpid() != parent:
            try:
                os.write(2, f"{error}\n".encode(errors="replace"))
            finally:
                os._exit(_CANNOT_EXECUTE)
        raise
