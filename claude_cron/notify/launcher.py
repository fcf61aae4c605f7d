"""Starting the courier."""

import os
import subprocess
import sys
from pathlib import Path

from claude_cron.store.deliveries import Deliveries
from claude_cron.store.history import History
from claude_cron.system.child_env import MARK
from claude_cron.system.locks import Lock
from claude_cron.system.reactor import Reactor


class SenderLauncher:
    def __init__(self, base: Path, history: History, reactor: Reactor) -> None:
        self._base, self._deliveries, self._reactor = base, Deliveries(history), reactor
        self.pids: set[int] = set()

    def start_sender(self) -> None:
        """If there is something to deliver, and no courier. It may outlive this process."""
        if not self._deliveries.has_work() or Lock.of_sender(self._base).holder():
            return
        arguments = str(self._base), str(os.getpid())
        courier = subprocess.Popen(
            [sys.executable, "-P", "-m", "claude_cron.notify.sender", *arguments],
            cwd="/",
            env={**os.environ, MARK: ""},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

        def ended(status: int) -> None:
            courier.returncode = status
            self.pids.remove(courier.pid)

        self.pids.add(courier.pid)
        self._reactor.on_exit(courier.pid, ended)

    def await_first_attempts(self, patience: float) -> None:
        """A container or a systemd unit takes the courier with it when we exit."""
        has_work = self._deliveries.has_work
        self._reactor.wind_down(lambda: not has_work(only_untried=True), patience, poll=0.05)
