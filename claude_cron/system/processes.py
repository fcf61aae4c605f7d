"""Ending every process that we started, and no other."""

import os
import signal
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import TYPE_CHECKING

from claude_cron.system.child_env import MARK, for_children
from claude_cron.system.operating_system import SYSTEM
from claude_cron.system.reactor import Reactor

if TYPE_CHECKING:
    from psutil import Process

EXIT_TIMEOUT = 3  # from SIGTERM to SIGKILL
_GRACE_SECONDS = 0.2  # for processes that are already exiting
_MAX_ROUNDS = 5
# Claude Code sets this for its hooks and MCP servers, and not for the commands that Claude runs.
_HELPER_VARIABLE = "CLAUDE_PROJECT_DIR"


def end_group(reactor: Reactor, group: int, timeout: float = EXIT_TIMEOUT) -> None:
    """End a process group with SIGTERM, and with SIGKILL after the timeout."""

    def send(number: int) -> bool:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)
            return True
        return False

    send(signal.SIGTERM)
    send(signal.SIGCONT)
    if not reactor.wind_down(lambda: not send(0), timeout):
        send(signal.SIGKILL)
        reactor.wind_down(lambda: not send(0), 1)


def end_with_parent() -> None:
    """Have the kernel end this process when its parent dies, however that dies."""
    SYSTEM.signal_on_parent_death(signal.SIGTERM)


class ProcessTree:
    """Our descendants, including those that have detached.

    Each inherits a mark in its environment. On Linux we also adopt the orphans among them, which
    finds those that drop the mark, and makes it cheap to tell that there are none.
    """

    def __init__(self, reactor: Reactor, mark: str, keep: bool = False) -> None:
        self._reactor, self._mark, self._keep = reactor, mark, keep
        self.env = for_children("" if keep else mark)
        # A shell that execs us can hand us children of its own, as in `claude-cron > >(tee log)`.
        self._inherited = set(_children()) if reactor.reap() else set()
        if not keep:
            SYSTEM.adopt_orphans()

    def end(self, spare: Collection[int | None]) -> list[str]:
        """End all of them, except the children in `spare`, their descendants, and the user's.

        Returns the names of the programs that were ended, less Claude Code's hooks and MCP servers.
        """
        if self._keep or (SYSTEM.adopts_orphans and not self._reactor.reap()):
            return []
        return _end_all(self._reactor, lambda: self._find(spare))

    def _find(self, spare: Collection[int | None]) -> set[Process]:
        spared = {each for each in _children() if each.pid in spare} | self._inherited
        found = (
            set(_children(recursive=True)) if SYSTEM.adopts_orphans else _find_marked(self._mark)
        )
        found -= spared.union(*(_children(each, recursive=True) for each in spared))
        return {each for each in found if not _shares_our_session(each)}


def end_marked(reactor: Reactor, mark: str) -> None:
    """End the processes with this mark, which an earlier process left behind when it died."""
    _end_all(reactor, lambda: _find_marked(mark))


def _find_marked(mark: str) -> set[Process]:
    import psutil

    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.uids().real == os.getuid() and process.environ().get(MARK) == mark:
                found |= {process, *process.children(recursive=True)}
    ourselves = psutil.Process()
    return found - {ourselves, *ourselves.parents()}


def _end_all(reactor: Reactor, find: Callable[[], set[Process]]) -> list[str]:
    """End what `find` returns, and return the names to report to the user."""
    import psutil

    from claude_cron.system.multiplexers import used_by_user

    names: set[str] = set()
    signalled: set[Process] = set()
    if processes := _living(find()):
        processes -= used_by_user(processes)
        reactor.wind_down(lambda: not _living(processes), _GRACE_SECONDS)
        # More rounds, for those that were forked meanwhile, and servers whose clients are now gone.
        for number in range(_MAX_ROUNDS):
            processes = _living(find())
            processes -= used_by_user(processes) - signalled
            if not processes:
                break
            names.update(filter(None, map(_name_to_report, processes - signalled)))
            for process in processes:
                must_kill = process in signalled or number >= 2
                with suppress(psutil.Error):
                    process.send_signal(signal.SIGKILL if must_kill else signal.SIGTERM)
            signalled.update(processes)
            reactor.wind_down(lambda: not _living(signalled), 1)
    reactor.reap()
    return sorted(names)


def _living(processes: set[Process]) -> set[Process]:
    import psutil

    alive = set()
    for process in processes:
        with suppress(psutil.Error):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.add(process)
    return alive


def _name_to_report(process: Process) -> str | None:
    """The program's name, without arguments that may hold a secret. None for a hook or server."""
    import psutil

    with suppress(psutil.Error):
        if process.environ().get(_HELPER_VARIABLE) not in (None, os.environ.get(_HELPER_VARIABLE)):
            return None
    with suppress(psutil.Error):
        return process.name()
    return None


def _children(parent: Process | None = None, recursive: bool = False) -> list[Process]:
    import psutil

    with suppress(psutil.Error):
        return (parent or psutil.Process()).children(recursive)
    return []


def _shares_our_session(process: Process) -> bool:
    """We start everything in a session of its own, so such a process is somebody else's."""
    with suppress(OSError):
        return os.getsid(process.pid) == os.getsid(0)
    return False
