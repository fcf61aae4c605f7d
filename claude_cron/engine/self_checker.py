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

    def check(self, names: Iterable[str]) -> None:
        self._waiting.update(names)
        if self._waiting and not self._process:
            self._start(sorted(self._waiting))
            self._waiting.clear()

    def stop(self) -> None:
        """Only SIGKILL ends a wait for a folder. A `claude` that it has started ends by itself."""
        if self._process:
            with suppress(OSError):
                os.kill(self._process.pid, signal.SIGKILL)

    def _start(self, names: list[str]) -> None:
        reactor, output, started_at = self._reactor, bytearray(), time.monotonic()
        process = self._process = subprocess.Popen(
            module_command("claude_cron.engine.self_check", self._base, *names),
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        pipe = process.stdout
        assert pipe

        def read() -> None:
            if (data := reactor.read(pipe.fileno())) is not None:
                output.extend(data)
                return
            pipe.close()
            lines = [json.loads(line) for line in output.split(b"\n")[:-1]]
            found = [Obstacle(*line) for line in lines if line]
            self._report(SelfCheck(os.getpid(), started_at, names, found, None in lines))

        reactor.on_readable(pipe.fileno(), read)
        reactor.on_exit(process.pid, lambda status: setattr(process, "returncode", status))
        reactor.after(TIMEOUT, self.stop)

    def _report(self, check: SelfCheck) -> None:
        self._process = None
        check.write(self._base)
        for obstacle in check.obstacles:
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
