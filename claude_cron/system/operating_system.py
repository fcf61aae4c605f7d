"""All that differs between Linux and macOS. Other code asks `SYSTEM`, and never `sys.platform`."""

import os
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from claude_cron.system.notices import NoticeSource
    from claude_cron.system.reactor import Reactor
    from claude_cron.system.service import Service

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


class OperatingSystem(ABC):
    managed_settings_folder: Path  # Claude Code's
    folder_advice: str  # for one that a service cannot read
    adopts_orphans: bool  # whether `adopt_orphans` has an effect

    @abstractmethod
    def cache_folder(self, env: Mapping[str, str]) -> Path: ...

    @abstractmethod
    def service_type(self) -> type[Service]: ...

    @abstractmethod
    def notice_source(self, reactor: Reactor) -> NoticeSource: ...

    @abstractmethod
    def fuse_mounts(self) -> set[str]:
        """The mount points in which a wait can outlast SIGKILL."""

    @abstractmethod
    def machine_id(self) -> bytes:
        """What the machine is known by for good. Empty if it has nothing of the kind."""

    @abstractmethod
    def keep_awake_commands(self) -> list[list[str]]:
        """Commands that hold off idle sleep, best first. Each ends with us, or with its input."""

    @abstractmethod
    def adopt_orphans(self) -> None:
        """Become the parent of each descendant whose own parent ends."""

    @abstractmethod
    def child_pids(self) -> set[int] | None:
        """Our children, if that can be told without listing every process."""

    @abstractmethod
    def signal_on_parent_death(self, number: int) -> None:
        """Have the kernel signal this process when its parent dies, if it can."""

    @abstractmethod
    def open_paths(self, pid: int) -> set[str] | None:
        """The files and devices that a process has open, or None if there is no telling."""


class Linux(OperatingSystem):
    managed_settings_folder = Path("/etc/claude-code")
    folder_advice = "check its permissions, and whether it is on a mount that has lost its server"
    adopts_orphans = True

    def cache_folder(self, env: Mapping[str, str]) -> Path:
        return Path(env.get("XDG_CACHE_HOME") or _home(env) / ".cache")

    def service_type(self) -> type[Service]:
        from claude_cron.system.systemd import Systemd

        return Systemd

    def notice_source(self, reactor: Reactor) -> NoticeSource:
        from claude_cron.system.notices.inotify import Inotify

        return Inotify(reactor)

    def fuse_mounts(self) -> set[str]:
        with suppress(OSError):
            table = os.fsdecode(Path("/proc/self/mounts").read_bytes())
            names = re.findall(r"^[^ ]+ ([^ ]+) fuse(?:blk)?[ .]", table, re.MULTILINE)
            # A space in a name is written as a backslash and three octal digits.
            return {re.sub(r"\\(\d{3})", lambda code: chr(int(code[1], 8)), name) for name in names}
        return set()

    def machine_id(self) -> bytes:
        return _read_machine_id()

    def keep_awake_commands(self) -> list[list[str]]:
        # logind heeds an `idle` lock, which needs no password. A `sleep` lock would also
        # refuse a sleep that the user asks for. GNOME heeds only what its own session is told.
        who, why = "claude-cron", "Scheduled work is under way"
        gnome = ["gnome-session-inhibit", "--inhibit", "suspend", "--app-id", who, "--reason", why]
        logind = ["systemd-inhibit", "--what=idle", f"--who={who}", f"--why={why}"]
        commands = [[*gnome, "cat"], [*logind, "cat"]]
        # Under KDE that lock would keep the screen from locking too. Its own program succeeds on
        # any desktop, and does not pass its input on.
        if "KDE" in os.environ.get("XDG_CURRENT_DESKTOP", ""):
            until_we_end = ["tail", f"--pid={os.getpid()}", "-s", "30", "-f", os.devnull]
            commands.insert(0, ["kde-inhibit", "--power", "--", *until_we_end])
        return commands

    def adopt_orphans(self) -> None:
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)

    def child_pids(self) -> set[int] | None:
        try:
            lists = [(task / "children").read_bytes() for task in Path("/proc/self/task").iterdir()]
        except OSError:
            return None
        return {int(pid) for each in lists for pid in each.split()}

    def signal_on_parent_death(self, number: int) -> None:
        _prctl(_PR_SET_PDEATHSIG, number)

    def open_paths(self, pid: int) -> set[str] | None:
        try:
            return {os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir()}
        except OSError:
            return None


class MacOS(OperatingSystem):
    managed_settings_folder = Path("/Library/Application Support/ClaudeCode")
    folder_advice = (
        f"allow {sys.executable} under Privacy & Security, or use a folder outside Documents, "
        "Desktop and Downloads"
    )
    adopts_orphans = False

    def cache_folder(self, env: Mapping[str, str]) -> Path:
        return _home(env) / "Library/Caches"

    def service_type(self) -> type[Service]:
        from claude_cron.system.launchd import Launchd

        return Launchd

    def notice_source(self, reactor: Reactor) -> NoticeSource:
        from claude_cron.system.notices.streams import Streams

        return Streams()

    def fuse_mounts(self) -> set[str]:
        return set()

    def machine_id(self) -> bytes:
        return _host_uuid()

    def keep_awake_commands(self) -> list[list[str]]:
        return [["caffeinate", "-i", "-w", str(os.getpid())]]

    def adopt_orphans(self) -> None:
        """Every orphan goes to launchd."""

    def child_pids(self) -> set[int] | None:
        return None

    def signal_on_parent_death(self, number: int) -> None:
        """The kernel has no such service."""

    def open_paths(self, pid: int) -> set[str] | None:
        return None  # psutil lists plain files only


def _home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())


@cache
def _read_machine_id() -> bytes:
    with suppress(OSError, ValueError):  # an image's may be empty, or say "uninitialized"
        return bytes.fromhex(Path("/etc/machine-id").read_text())
    return b""


@cache
def _host_uuid() -> bytes:
    import ctypes

    uuid, timeout = ctypes.create_string_buffer(16), (ctypes.c_long * 2)(5, 0)
    gethostuuid = getattr(ctypes.CDLL(None), "gethostuuid", None)
    return uuid.raw if gethostuuid and gethostuuid(uuid, timeout) == 0 else b""


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


SYSTEM: OperatingSystem = MacOS() if sys.platform == "darwin" else Linux()
