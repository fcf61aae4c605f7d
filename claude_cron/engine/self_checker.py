"""Starts self_check.py for the daemon, and lets a command ask the daemon for that."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from claude_cron.store.self_checks import Obstacle, SelfCheck, read_self_check
from claude_cron.system.interpreter import module_command
from claude_cron.system.locks import Lock
from claude_cron.system.reactor import Reactor

TIMEOUT = 45
START_TIMEOUT = 15


class SelfChecker:
    """One check runs at a time. The jobs that are named meanwhile wait for the next."""

    def __init__(self, base: Path, reactor: Reactor, log: Callable[[str], None]) -> None:
        self._base, self._reactor, self._log = base, reactor, log
        self._waiting: set[str] = set()
        self._process: subprocess.Popen[bytes] | None = None
        self._started_at, self._jobs, self._output = 0.0, list[str](), bytearray()

    def check(self, names: Iterable[str]) -> None:
        self._waiting.update(names)
        if self._waiting and not self._process:
            self._start(sorted(self._waiting))
            self._waiting.clear()

    def stop(self) -> None:
        """It is not waited for, since a wait for a folder can outlast even SIGKILL."""
        process, self._process = self._process, None
        if process and process.stdout:
            if process.returncode is None:
                os.kill(process.pid, signal.SIGKILL)
            self._reactor.on_readable(process.stdout.fileno(), None)
            process.stdout.close()

    def _start(self, jobs: list[str]) -> None:
        self._started_at, self._jobs, self._output = time.monotonic(), jobs, bytearray()
        process = self._process = subprocess.Popen(
            module_command("claude_cron.engine.self_check", self._base, *jobs),
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert process.stdout
        fd = process.stdout.fileno()
        self._reactor.on_readable(fd, lambda: self._take(self._reactor.read(fd)))
        self._reactor.on_exit(process.pid, lambda status: setattr(process, "returncode", status))
        self._reactor.after(TIMEOUT, self._finish)

    def _take(self, data: bytes | None) -> None:
        self._output += data or b""
        if data is None or self._output.endswith(b"null\n"):
            self._finish()

    def _finish(self) -> None:
        if not self._process:
            return
        self.stop()
        lines = [json.loads(line) for line in self._output.split(b"\n")[:-1]]
        found = [Obstacle(*line) for line in lines if line]
        SelfCheck(os.getpid(), self._started_at, self._jobs, found, None in lines).write(self._base)
        for obstacle in found:
            self._log(f"{obstacle.job}: {obstacle.text}")
        with suppress(OSError):  # the next load tries again
            self.check(())


def await_new_daemon(base: Path, earlier: int | None) -> int | None:
    """The process of the daemon that takes the place of that one, if one comes."""
    deadline = time.monotonic() + START_TIMEOUT
    while time.monotonic() < deadline:
        if (pid := Lock.of_daemon(base).holder()) not in (None, earlier):
            return pid
        time.sleep(0.05)
    return None


def ask_for_check(base: Path, pid: int, names: Iterable[str]) -> SelfCheck | None:
    """Have that daemon check its jobs anew, and wait for it. None if it gives no answer."""
    asked_at, wanted = time.monotonic(), set(names)
    try:
        os.kill(pid, signal.SIGHUP)
    except OSError:
        return None
    while time.monotonic() < asked_at + 2 * TIMEOUT and Lock.of_daemon(base).holder() == pid:
        check = read_self_check(base)
        if check and check.pid == pid and check.started_at > asked_at and wanted <= {*check.jobs}:
            return check
        time.sleep(0.05)
    return None
