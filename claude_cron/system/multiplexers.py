"""Which of a run's processes may be the user's, in a tmux or screen that the run started.

What the user opens there descends from the run and has its environment, and nothing says who opened
it. So everything inside counts as the user's, unless it is certainly the run's.
"""

import os
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

import psutil
from psutil import Process

from claude_cron.system.child_env import MULTIPLEXER_VARIABLES, OUTER_MULTIPLEXER
from claude_cron.system.operating_system import SYSTEM

_TERMINAL_DEVICE = re.compile(r"/dev/(pts/|tty)\d+")


def used_by_user(processes: set[Process]) -> set[Process]:
    """Those of the processes that the user may have started, or be using."""
    theirs: set[Process] = set()
    inside_servers: set[Process] = set()
    for process in processes:
        terminals = _terminals(process)
        if _has_client(process, terminals):
            theirs |= _with_descendants(process)
        elif terminals:
            inside_servers |= _with_descendants(process)
            own = _first_command(process, terminals)
            if not own.issuperset(terminals):
                theirs |= _with_descendants(process) - own
    # A process that the user detached has lost its parent, but keeps its session or environment.
    sessions = {_session(each) for each in theirs} - {None}
    for process in processes - inside_servers:
        if _session(process) in sessions or _came_from_multiplexer(process):
            theirs |= _with_descendants(process)
    return theirs


def _terminals(server: Process) -> list[Process]:
    """The first process on each of the server's terminals, oldest first."""
    leaders = []
    with suppress(psutil.Error):
        for child in server.children():
            with suppress(psutil.Error):
                if _session(child) == child.pid and child.terminal():
                    leaders.append((child.create_time(), child.pid, child))
    terminals = [leader for *_, leader in sorted(leaders)]
    if not terminals or any(map(_came_from_multiplexer, terminals)):
        return terminals
    with suppress(psutil.Error):
        if not server.net_connections("all"):  # nobody can reach it, as with `script`
            return []
    return terminals


def _first_command(server: Process, terminals: list[Process]) -> set[Process]:
    """The processes of the command that the server was started with, as in `tmux new -d make all`.

    Without arguments it may be a shell, in which the user may have typed since.
    """
    with suppress(psutil.Error):
        words = terminals[0].cmdline()
        command = " ".join(words[2:] if words[1:2] == ["-c"] else words)
        has_arguments = any(not word.startswith("-") for word in command.split()[1:])
        if has_arguments and command in " ".join(server.cmdline()):
            return _with_descendants(terminals[0])
    return set()


def _has_client(server: Process, terminals: list[Process]) -> bool:
    """Whether somebody is connected to its socket, or has handed it their terminal."""
    with suppress(psutil.Error):
        # A connection that it has accepted has the same address as the socket that listens.
        addresses = Counter(each.laddr for each in server.net_connections("unix") if each.laddr)
        if any(count > 1 for count in addresses.values()):
            return True
    if not terminals:
        return False
    with suppress(psutil.Error):
        if (opened := SYSTEM.open_paths(server.pid)) is not None:
            opened -= {each.terminal() for each in terminals}
            return any(map(_TERMINAL_DEVICE.fullmatch, opened))
    return True  # there is no telling


def _came_from_multiplexer(process: Process) -> bool:
    """Whether it was started inside a multiplexer other than the one that we run in."""
    env: Mapping[str, str] = {}
    with suppress(psutil.Error):
        env = process.environ()
    outer = env.get(OUTER_MULTIPLEXER, "")
    return any(env.get(name, "") not in outer for name in MULTIPLEXER_VARIABLES)


def _with_descendants(process: Process) -> set[Process]:
    with suppress(psutil.Error):
        return {process, *process.children(recursive=True)}
    return set()


def _session(process: Process) -> int | None:
    with suppress(OSError):
        return os.getsid(process.pid)
    return None
