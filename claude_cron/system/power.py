"""Keeps the machine from idle sleep. A closed lid, or the user, can still put it to sleep."""

import os
import shutil
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from claude_cron.model.text import one_line
from claude_cron.system.child_env import MARK
from claude_cron.system.command import describe_exit
from claude_cron.system.operating_system import SYSTEM
from claude_cron.system.reactor import Reactor

RETRY_DELAY = 600  # after a refusal, `hold` does nothing for this long


class KeepAwake:
    """Runs the first of the system's programs that does not refuse, from `hold` to `release`."""

    def __init__(self, reactor: Reactor, on_refusal: Callable[[str], None]) -> None:
        self._reactor, self._on_refusal = reactor, on_refusal
        self._commands = [each for each in SYSTEM.keep_awake_commands() if shutil.which(each[0])]
        self._process: subprocess.Popen[bytes] | None = None
        self._refused_at: float | None = None
        self.program = self._commands[0][0] if self._commands else None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def hold(self) -> None:
        may_try = self._refused_at is None or monotonic() - self._refused_at >= RETRY_DELAY
        if self._commands and may_try and not self._process:
            self._start(self._commands)

    def release(self) -> None:
        if self._process:
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process = None

    def _start(self, commands: list[list[str]]) -> None:
        command, *fallbacks = commands
        self.program = command[0]
        try:
            process = self._process = subprocess.Popen(
                command,
                cwd="/",
                env={**os.environ, MARK: ""},
                stdin=subprocess.PIPE,  # it closes when we die, however that happens
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                start_new_session=True,  # out of reach of Ctrl+C, and with no terminal to prompt on
            )
        except OSError as error:
            self._refused(str(error), fallbacks)
            return

        def ended(status: int) -> None:
            process.returncode = status
            with process:  # closes its pipes
                complaint = _complaint(process)
            if process is self._process:
                self._process = None
                self._refused(complaint or describe_exit(status), fallbacks)

        self._reactor.on_exit(process.pid, ended)

    def _refused(self, why: str, fallbacks: list[list[str]]) -> None:
        if fallbacks:
            self._start(fallbacks)
            return
        is_first, self._refused_at = self._refused_at is None, monotonic()
        if is_first:
            self._on_refusal(f"{self.program} cannot keep the machine awake ({why})")


def _complaint(process: subprocess.Popen[bytes]) -> str:
    """What it has written to its errors. A child of its own may still hold the pipe open."""
    assert process.stderr
    os.set_blocking(process.stderr.fileno(), False)
    return one_line((process.stderr.read() or b"").decode(errors="replace"))
