"""Ending every process that we started, and no other."""

import os
import signal
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from claude_cron.system.child_env import for_children
from claude_cron.system.files import private_folder
from claude_cron.system.operating_system import SYSTEM
from claude_cron.system.reactor import Reactor
from claude_cron.system.sessions import SESSION_NOTES

if TYPE_CHECKING:
    from psutil import Process

EXIT_TIMEOUT = 3  # from SIGTERM to SIGKILL
_LOOK_INTERVAL = 1
_NOTES = "sessions"  # a folder in the scratch folder
Pids = Collection[int | None]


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

    Each inherits a mark in its environment, but may drop it, and macOS hides it in the system's
    programs. So on Linux we adopt the orphans among them, and on macOS we note their sessions.
    """

    def __init__(
        self,
        reactor: Reactor,
        mark: str,
        keep: bool = False,
        scratch: Path | None = None,
        on_trouble: Callable[[str], None] = lambda text: None,
    ) -> None:
        self._reactor, self._mark, self._keep, self._on_trouble = reactor, mark, keep, on_trouble
        self._notes = scratch / _NOTES if scratch and not (keep or SYSTEM.adopts_orphans) else None
        self._helpers: Pids | None = None  # while following
        self.env = for_children("" if keep else mark)
        if not SYSTEM.adopts_orphans:
            self.env[SESSION_NOTES] = str(self._notes or "")
        # A shell that execs us can hand us children of its own, as in `claude-cron > >(tee log)`.
        self._inherited: set[Process] = set()
        if reactor.reap():
            from claude_cron.system import sweep

            self._inherited = sweep.own_children()
        if not keep:
            SYSTEM.adopt_orphans()

    @contextmanager
    def following(self, helpers: Pids) -> Iterator[None]:
        """Meanwhile, note the sessions of all but these children, if the system calls for that."""
        if self._notes:
            with suppress(OSError):
                private_folder(self._notes)
            self._helpers = helpers
            self._reactor.after(_LOOK_INTERVAL, self._look)
        try:
            yield
        finally:
            self._helpers = None

    def end(self, spare: Pids) -> list[str]:
        """End all of them, except the children in `spare`, their descendants, and the user's.

        Returns the names of the programs that were ended, less Claude Code's hooks and MCP servers.
        """
        if self._keep or self._is_surely_empty(spare):
            return []
        try:
            from claude_cron.system import sweep

            return sweep.end_all(self._reactor, lambda: self._find(spare))
        except Exception as error:  # the run is still to be recorded
            self._on_trouble(f"could not look for what it left running ({error!r})")
            return []

    def _is_surely_empty(self, spare: Pids) -> bool:
        if not SYSTEM.adopts_orphans:
            return False
        if not self._reactor.reap():
            return True
        children = SYSTEM.child_pids()
        return children is not None and children.issubset(spare)

    def _find(self, spare: Pids) -> set[Process]:
        from claude_cron.system import sweep

        orphans = () if SYSTEM.adopts_orphans else sweep.find_marked(self._mark, self._notes)
        return sweep.find_descendants(self._spared(spare), orphans)

    def _spared(self, pids: Pids) -> set[Process]:
        from claude_cron.system import sweep

        children = sweep.own_children() if pids else set()
        return self._inherited | {each for each in children if each.pid in pids}

    def _look(self) -> None:
        if self._notes and self._helpers is not None:
            with suppress(Exception):  # the sweep will tell of trouble that lasts
                from claude_cron.system import sweep

                sweep.note_sessions(
                    sweep.find_descendants(self._spared(self._helpers)), self._notes
                )
            self._reactor.after(_LOOK_INTERVAL, self._look)


def end_marked(reactor: Reactor, mark: str, scratch: str = "") -> None:
    """End what the process with this mark and scratch folder left behind when it died."""
    notes = Path(scratch, _NOTES) if scratch and not SYSTEM.adopts_orphans else None
    with suppress(Exception):  # its run is still to be recorded as cut off
        from claude_cron.system import sweep

        sweep.end_all(reactor, lambda: sweep.find_marked(mark, notes))
