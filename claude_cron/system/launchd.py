"""A service as a launchd agent."""

import os
import plistlib
import re
import time
from collections.abc import Iterator
from pathlib import Path

from claude_cron.system.files import open_private
from claude_cron.system.service import RESTART_DELAY, Service, ask_manager

_EXIT_TIMEOUT = 30  # from SIGTERM to SIGKILL; the daemon needs up to 10 to record its runs
_SETTLE_TIMEOUT = 10  # for launchd to let go of a service whose process has ended
_STILL_LOADED = 5  # the status of `bootstrap` then, and after some other failures


class Launchd(Service):
    @property
    def path(self) -> Path:
        return Path.home() / "Library" / "LaunchAgents" / f"{self.name}.plist"

    def text(self) -> str:
        # AbandonProcessGroup is not needed: what is to outlive the daemon has a group of its own.
        agent = {
            "Label": self.name,
            "ProgramArguments": self.command,
            "EnvironmentVariables": self.env,
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ThrottleInterval": RESTART_DELAY,
            "ExitTimeOut": _EXIT_TIMEOUT,
            "ProcessType": "Interactive",  # any other throttles the processor and disk of each run
            "StandardErrorPath": str(self.log),
        }
        return plistlib.dumps(agent).decode()

    def installed_env(self) -> dict[str, str]:
        return dict(plistlib.loads(self.path.read_bytes()).get("EnvironmentVariables", {}))

    def start(self) -> None:
        os.close(open_private(self.log))  # or launchd would make it public
        self.stop()
        ask_manager("launchctl", "enable", self._target)  # a disabled one cannot be loaded
        for _ in _attempts(_SETTLE_TIMEOUT):
            done = ask_manager("launchctl", "bootstrap", self._domain, str(self.path))
            if done.returncode != _STILL_LOADED:
                break
        self._require(done)

    def stop(self) -> None:
        ask_manager("launchctl", "bootout", self._target)  # which returns before it has ended
        for _ in _attempts(_EXIT_TIMEOUT + _SETTLE_TIMEOUT):
            if self._state() is None:
                break

    def is_active(self) -> bool:
        return self._state() == "running"

    @property
    def _domain(self) -> str:
        return f"gui/{os.getuid()}"

    @property
    def _target(self) -> str:
        return f"{self._domain}/{self.name}"

    def _state(self) -> str | None:
        """Such as "running" or "SIGTERMed". None if it is not loaded."""
        description = ask_manager("launchctl", "print", self._target).stdout
        found = re.search(r"(?m)^\s*state = (.+)", description)
        return found[1] if found else None


def _attempts(seconds: float) -> Iterator[None]:
    """Yields at once, and then at short intervals for that long."""
    deadline = time.monotonic() + seconds
    yield
    while time.monotonic() < deadline:
        time.sleep(0.2)
        yield
