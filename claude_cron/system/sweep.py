"""Finding and ending what a run has left. processes.py loads this only if there may be any."""

import os
import signal
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

import psutil
from psutil import Process

from claude_cron.system.child_env import MARK
from claude_cron.system.multiplexers import used_by_user
from claude_cron.system.process_info import (
    UNREADABLE,
    children_of,
    environment_of,
    living,
    session_of,
    terminal_of,
    with_descendants,
)
from claude_cron.system.reactor import Reactor
from claude_cron.system.sessions import note_session, noted_processes

_GRACE_SECONDS = 0.2  # for processes that are already exiting
_MAX_ROUNDS = 5
# Claude Code sets this for its hooks and MCP servers, and not for the commands that Claude runs.
_HELPER_VARIABLE = "CLAUDE_PROJECT_DIR"


def own_children() -> set[Process]:
    return children_of(Process())


def find_descendants(spare: Collection[Process], orphans: Collection[Process] = ()) -> set[Process]:
    """Our descendants and these orphans, less the spared and their descendants."""
    found = children_of(Process(), recursive=True).union(orphans) - with_descendants(*spare)
    # We start everything in a session of its own, so a process in ours is somebody else's.
    return {each for each in found if session_of(each.pid) != os.getsid(0)}


def find_marked(mark: str, notes: Path | None) -> set[Process]:
    """The processes that have the mark or are in a noted session, and their descendants."""
    found = noted_processes(notes) if notes else set()
    for process in psutil.process_iter():
        with suppress(*UNREADABLE):
            if process.uids().real == os.getuid() and environment_of(process).get(MARK) == mark:
                found.add(process)
    ourselves = Process()
    return with_descendants(*found) - {ourselves, *ourselves.parents()}


def note_sessions(processes: set[Process], notes: Path) -> None:
    """Note their sessions, but for those on a terminal of another's, where the user may type."""
    noted = {session_of(each.pid) for each in noted_processes(notes)}
    for process in processes:
        with suppress(*UNREADABLE):
            session = os.getsid(process.pid)
            if session not in noted and (process.ppid() == os.getpid() or not terminal_of(process)):
                note_session(notes, session)


def end_all(reactor: Reactor, find: Callable[[], set[Process]]) -> list[str]:
    """End what `find` returns, and return the names to report to the user."""
    names: set[str] = set()
    signalled: set[Process] = set()
    if processes := living(find()):
        processes -= used_by_user(processes)
        reactor.wind_down(lambda: not living(processes), _GRACE_SECONDS)
        # More rounds, for those that were forked meanwhile, and servers whose clients are now gone.
        for number in range(_MAX_ROUNDS):
            processes = living(find() | signalled)  # `find` may have known one only by its parent
            processes -= used_by_user(processes) - signalled
            if not processes:
                break
            names.update(filter(None, map(_name_to_report, processes - signalled)))
            for process in processes:
                must_kill = process in signalled or number >= 2
                with suppress(*UNREADABLE):
                    process.send_signal(signal.SIGKILL if must_kill else signal.SIGTERM)
            signalled.update(processes)
            reactor.wind_down(lambda: not living(signalled), 1)
    reactor.reap()
    return sorted(names)


def _name_to_report(process: Process) -> str | None:
    """The program's name, without arguments that may hold a secret. None for a hook or server."""
    if environment_of(process).get(_HELPER_VARIABLE) in (None, os.environ.get(_HELPER_VARIABLE)):
        with suppress(*UNREADABLE):
            return process.name()
    return None
