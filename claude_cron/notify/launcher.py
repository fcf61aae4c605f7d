"""Starts the sender process, when there is something to deliver."""

import os
import subprocess

from claude_cron.store.store import Store
from claude_cron.system.child_env import MARK
from claude_cron.system.interpreter import module_command
from claude_cron.system.locks import Lock
from claude_cron.system.reactor import Reactor

FIRST_ATTEMPT_TIMEOUT = 5


def start_sender(store: Store) -> subprocess.Popen[bytes] | None:
    """Start a sender, if there is work for one and none runs. It may outlive this process."""
    if not store.deliveries.has_work() or Lock.of_sender(store.base).holder():
        return None
    return subprocess.Popen(
        module_command("claude_cron.notify.sender", store.base, os.getpid()),
        cwd="/",
        env={**os.environ, MARK: ""},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


class SenderLauncher:
    """Starts senders for a process that lives on, and keeps track of them."""

    def __init__(self, store: Store, reactor: Reactor) -> None:
        self._store, self._reactor = store, reactor
        self.pids: set[int] = set()

    def start(self) -> None:
        if not (sender := start_sender(self._store)):
            return

        def ended(status: int) -> None:
            sender.returncode = status
            self.pids.remove(sender.pid)

        self.pids.add(sender.pid)
        self._reactor.on_exit(sender.pid, ended)

    def await_first_attempts(self) -> None:
        """A container or a systemd unit takes the sender with it when we exit."""

        def all_tried() -> bool:
            return not self._store.deliveries.has_work(only_untried=True)

        self._reactor.wind_down(all_tried, FIRST_ATTEMPT_TIMEOUT, poll=0.05)
