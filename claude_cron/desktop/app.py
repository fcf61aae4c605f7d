"""Whether the Desktop app is running. The Claude Code CLI has the same name, so the path tells."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from enum import StrEnum, auto
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import psutil

from claude_cron.desktop import mounts

_APP_NAMES = {"Claude", "Claude.exe", "claude-desktop"}
_SHARED_NAMES = {"claude", "claude.exe"}
_APP_FOLDERS = {"windowsapps", "anthropicclaude", "claude.app", "claude-desktop"}
_CLI_FOLDERS = {"claude-code", "node_modules", ".local"}
_POLL_SECONDS = 0.25


class AppStatus(StrEnum):
    CLOSED = auto()
    RUNNING = auto()
    UNKNOWN = auto()


class AppState(NamedTuple):
    status: AppStatus
    detail: str = ""
    process: psutil.Process | None = None
    is_remote: bool = False  # it would run on another system, so waiting tells nothing

    @property
    def is_closed(self) -> bool:
        return self.status is AppStatus.CLOSED

    @property
    def is_worth_waiting_for(self) -> bool:
        return not (self.is_closed or self.is_remote)

    def __str__(self) -> str:
        if self.status is AppStatus.UNKNOWN:
            return f"Cannot tell whether Claude Desktop is running ({self.detail})"
        return f"Claude Desktop is {self.status}" + (f" ({self.detail})" if self.detail else "")


CLOSED = AppState(AppStatus.CLOSED)


def current_state(registries: Iterable[Path]) -> AppState:
    psutil.process_iter.cache_clear()  # a process may have become another program
    try:
        for path in registries:
            if why := mounts.why_shared(path):
                return AppState(AppStatus.UNKNOWN, why, is_remote=True)
        return next(filter(None, map(_state_from, psutil.process_iter())), CLOSED)
    except (psutil.Error, OSError) as error:
        return AppState(AppStatus.UNKNOWN, f"cannot list the processes: {error}")


def wait_for_change(state: AppState) -> None:
    """Wait until the app may have quit. Polling one process is cheaper than listing them all."""
    time.sleep(_POLL_SECONDS if state.process else 5)
    with suppress(psutil.Error):
        while state.process and state.process.is_running() and not _is_zombie(state.process):
            time.sleep(_POLL_SECONDS)


def is_app(executable: str) -> bool:
    path = PureWindowsPath(executable)  # which takes either kind of slash
    folders = {part.lower() for part in path.parent.parts}
    if path.name.lower() not in _SHARED_NAMES:
        return path.name in _APP_NAMES
    if os.path.exists(os.path.join(os.path.dirname(executable), "resources", "app.asar")):
        return True  # an Electron program, wherever it was installed
    return not folders & _CLI_FOLDERS and (path.name in _APP_NAMES or bool(folders & _APP_FOLDERS))


def _state_from(process: psutil.Process) -> AppState | None:
    with suppress(psutil.NoSuchProcess):
        name, executable = _fact(process, "name") or "", _fact(process, "exe")
        if is_app(executable or "") or _is_launcher(process, name):
            state = AppState(AppStatus.RUNNING, f"process {process.pid}", process)
        elif not executable and name.lower() in _SHARED_NAMES and _may_be_ours(process):
            state = AppState(AppStatus.UNKNOWN, f"process {process.pid} hides its path", process)
        else:
            return None
        return None if _is_zombie(process) else state
    return None


def _fact(process: psutil.Process, name: str) -> Any:
    """None for what we may not see, which psutil on macOS sometimes reports as a SystemError."""
    with suppress(SystemError):
        return process.as_dict([name])[name]
    return None


def _is_launcher(process: psutil.Process, name: str) -> bool:
    """Some Linux packages start the app by a script, in a stock Electron."""
    if name.startswith("electron"):
        return "claude-desktop" in " ".join(_fact(process, "cmdline") or [])
    return name == "claude-desktop"


def _may_be_ours(process: psutil.Process) -> bool:
    return _fact(process, "username") in (None, psutil.Process().username())


def _is_zombie(process: psutil.Process) -> bool:
    return process.status() == psutil.STATUS_ZOMBIE
