"""A command that the system's service manager keeps running. systemd.py and launchd.py do it."""

import subprocess
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from claude_cron.model.errors import UserError
from claude_cron.system.files import write_atomically

RESTART_DELAY = 10


@dataclass
class Service(ABC):
    name: str
    command: list[str]
    env: dict[str, str]
    log: Path  # for a manager that keeps none of its own

    @property
    @abstractmethod
    def path(self) -> Path: ...

    @abstractmethod
    def text(self) -> str: ...

    @abstractmethod
    def installed_env(self) -> dict[str, str]:
        """The variables that its file sets."""

    @abstractmethod
    def start(self) -> None:
        """Start it from its file, in place of one that runs."""

    @abstractmethod
    def stop(self) -> None: ...

    @abstractmethod
    def is_active(self) -> bool: ...

    def advice(self) -> str | None:
        """What would stop it on this machine, and the remedy."""
        return None

    def install(self) -> None:
        write_atomically(self.path, self.text().encode(), 0o644)
        self.start()

    def uninstall(self) -> None:
        self.stop()
        self.path.unlink()

    def _require(self, done: subprocess.CompletedProcess[str]) -> None:
        if done.returncode:
            problem = f"wrote {self.path}, but `{' '.join(done.args)}` failed"
            remedy = "run `claude-cron start` some other way, such as in tmux"
            raise UserError(f"{problem} ({done.stderr.strip()}); {remedy}")


def ask_manager(*command: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(command, capture_output=True, text=True, check=False)
    except FileNotFoundError:
        return subprocess.CompletedProcess(command, 127, "", f"there is no {command[0]} here")
