"""Questions about a process that may have ended, or may be hidden from us."""

import os
from contextlib import suppress

import psutil
from psutil import Process

# On macOS, psutil 7.2.2 raises SystemError for some processes' arguments, environment and name.
UNREADABLE = psutil.Error, OSError, SystemError


def environment_of(process: Process) -> dict[str, str]:
    """Empty if it cannot be read. macOS hides that of its own programs, such as /bin/sleep."""
    with suppress(*UNREADABLE):
        return process.environ()
    return {}


def session_of(pid: int) -> int | None:
    with suppress(OSError):
        return os.getsid(pid)
    return None


def terminal_of(process: Process) -> str | None:
    # psutil lists the terminals once, and would not know of one that has been opened since.
    psutil._psposix.get_terminal_map.cache_clear()  # type: ignore[attr-defined]
    with suppress(*UNREADABLE):
        return process.terminal()
    return None


def children_of(process: Process, recursive: bool = False) -> set[Process]:
    with suppress(*UNREADABLE):
        return set(process.children(recursive))
    return set()


def with_descendants(*processes: Process) -> set[Process]:
    return set(processes).union(*(children_of(each, recursive=True) for each in processes))


def living(processes: set[Process]) -> set[Process]:
    alive = set()
    for process in processes:
        with suppress(*UNREADABLE):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.add(process)
    return alive
