"""Which of a run's processes may be the user's, in a tmux or screen that the run started.

What the user opens there descends from the run and has its environment, and nothing says who opened
it. So everything inside counts as the user's, unless it is certainly the run's.
"""

import re
from collections import Counter
from contextlib import suppress

from psutil import Process

from claude_cron.system.child_env import MULTIPLEXER_VARIABLES, OUTER_MULTIPLEXER
from claude_cron.system.operating_system import SYSTEM
from claude_cron.system.process_info import (
    UNREADABLE,
    children_of,
    environment_of,
    session_of,
    terminal_of,
    with_descendants,
)

_TERMINAL_DEVICE = re.compile(r"/dev/(pts/|tty)\d+")


def used_by_user(processes: set[Process]) -> set[Process]:
    """Those of the processes that the user may have started, or be using."""
    theirs: set[Process] = set()
    inside_servers: set[Process] = set()
    for process in processes:
        terminals = _terminals(process)
        if _has_client(process, terminals):
            theirs |= with_descendants(process)
        elif terminals:
            inside_servers |= with_descendants(process)
            own = _first_command(process, terminals)
            if not own.issuperset(terminals):
                theirs |= with_descendants(process) - own
    # A process that the user detached has lost its parent, but keeps its session or environment.
    sessions = {session_of(each.pid) for each in theirs} - {None}
    for process in processes - inside_servers:
        if session_of(process.pid) in sessions or _came_from_multiplexer(process):
            theirs |= with_descendants(process)
    return theirs


def _terminals(server: Process) -> list[Process]:
    """The first process on each of the server's terminals, oldest first."""
    leaders = []
    for child in children_of(server):
        with suppress(*UNREADABLE):
            if session_of(child.pid) == child.pid and terminal_of(child):
                leaders.append((child.create_time(), child.pid, child))
    terminals = [leader for *_, leader in sorted(leaders)]
    if not terminals or any(map(_came_from_multiplexer, terminals)):
        return terminals
    with suppress(*UNREADABLE):
        if not server.net_connections("all"):  # nobody can reach it, as with `script`
            return []
    return terminals


def _first_command(server: Process, terminals: list[Process]) -> set[Process]:
    """The processes of the command that the server was started with, as in `tmux new -d make all`.

    Without arguments it may be a shell, in which the user may have typed since.
    """
    with suppress(*UNREADABLE):
        words = terminals[0].cmdline()
        command = " ".join(words[2:] if words[1:2] == ["-c"] else words)
        has_arguments = any(not word.startswith("-") for word in command.split()[1:])
        if has_arguments and command in " ".join(server.cmdline()):
            return with_descendants(terminals[0])
    return set()


def _has_client(server: Process, terminals: list[Process]) -> bool:
    """Whether somebody is connected to its socket, or has handed it their terminal."""
    with suppress(*UNREADABLE):
        # A connection that it has accepted has the same address as the socket that listens.
        addresses = Counter(each.laddr for each in server.net_connections("unix") if each.laddr)
        if any(count > 1 for count in addresses.values()):
            return True
    if not terminals:
        return False
    opened, own = SYSTEM.open_paths(server.pid), set(map(terminal_of, terminals))
    if opened is None or None in own:
        return True  # there is no telling
    return any(map(_TERMINAL_DEVICE.fullmatch, opened - own))


def _came_from_multiplexer(process: Process) -> bool:
    """Whether it was started inside a multiplexer other than the one that we run in."""
    env = environment_of(process)
    outer = env.get(OUTER_MULTIPLEXER, "")
    return any(env.get(name, "") not in outer for name in MULTIPLEXER_VARIABLES)
