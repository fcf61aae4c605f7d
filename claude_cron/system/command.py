"""A command without a terminal, run to its end on the event loop."""

import math
import os
import subprocess
from collections.abc import Callable, Sequence
from typing import NamedTuple

from claude_cron.system.clock import awake_time
from claude_cron.system.processes import end_group, end_with_parent
from claude_cron.system.reactor import Reactor
from claude_cron.system.sessions import SESSION_NOTES, note_session

_MAX_OUTPUT_BYTES = 1 << 20


class CommandResult(NamedTuple):
    status: int | None  # None if it ran out of time
    output: str  # its last megabyte

    @property
    def is_broken(self) -> bool:
        """Whether the command gave no answer: it hung, or the shell could not start it."""
        return self.status in (None, 126, 127)

    def __str__(self) -> str:
        return "timed out" if self.status is None else describe_exit(self.status)


def describe_exit(status: int) -> str:
    return f"exit status {status}" if status >= 0 else f"signal {-status}"


class Shell:
    """Runs commands in one folder and environment."""

    def __init__(self, reactor: Reactor, cwd: str, env: dict[str, str]) -> None:
        self.reactor, self.cwd, self.env = reactor, cwd, env
        self._output_at = 0.0

    def run(self, script: str, timeout: float = math.inf) -> CommandResult:
        """Run a line of shell, and collect both its output streams."""
        kept = bytearray()

        def keep(data: bytes) -> None:
            kept.extend(data)
            del kept[:-_MAX_OUTPUT_BYTES]

        status = self.stream(["/bin/sh", "-c", script], keep, timeout=timeout)
        return CommandResult(status, kept.decode(errors="replace"))

    def stream(
        self,
        command: Sequence[str],
        on_output: Callable[[bytes], None],
        on_errors: Callable[[bytes], None] | None = None,
        *,
        timeout: float = math.inf,
        silence: float = math.inf,
        keep_group: bool = False,
        stdin: int = subprocess.DEVNULL,
        give_up: Callable[[], object] = lambda: False,
    ) -> int | None:
        """Returns the exit status, or None after `timeout`, `silence` or a true `give_up()`."""
        process = subprocess.Popen(
            command,
            cwd=self.cwd,
            env=self.env,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if on_errors else subprocess.STDOUT,
            start_new_session=True,
            preexec_fn=end_with_parent,
        )

        def ended(status: int) -> None:
            process.returncode = status
            note_session(self.env.get(SESSION_NOTES), process.pid)  # for all that it has started

        note_session(self.env.get(SESSION_NOTES), process.pid)  # in case we are killed
        self.reactor.on_exit(process.pid, ended)
        pipes = [(process.stdout, on_output), (process.stderr, on_errors)]
        readers = {pipe: self._reader(pipe.fileno(), to) for pipe, to in pipes if pipe and to}
        try:
            self._output_at = awake_time()
            deadline = self._output_at + timeout
            while process.returncode is None and not give_up():
                if (left := min(deadline, self._output_at + silence) - awake_time()) <= 0:
                    break
                self.reactor.step(left)
            return process.returncode
        finally:
            if process.returncode is None or not keep_group:
                end_group(self.reactor, process.pid)
            for pipe, read in readers.items():
                for _ in range(16):  # as much as a pipe holds; a kept process may write for ever
                    read()
                self.reactor.on_readable(pipe.fileno(), None)
                pipe.close()

    def _reader(self, fd: int, deliver: Callable[[bytes], None]) -> Callable[[], None]:
        def read() -> None:
            if data := self.reactor.read(fd):
                deliver(data)  # first, as a wait for a slow reader is no silence
                self._output_at = awake_time()

        os.set_blocking(fd, False)
        self.reactor.on_readable(fd, read)
        return read
