"""Notes of the sessions that a run has begun, for a system that does not let us adopt orphans.

An orphan keeps its session, which holds all the process groups of its shell, and anybody may ask
for that. A note is an empty file, named for the session, whose time says when that was last known
to be ours. So a shell can write one, and they are still there if we are killed.

A session's id is a process id, which can be given out again once the session is empty. A note
therefore counts only if a present member of the session had started by the note's time.
"""

import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from psutil import Process

SESSION_NOTES = "CLAUDE_CRON_SESSIONS"  # the variable that names the folder
_MARGIN = 5  # no system goes through all its process ids in so many seconds


def note_session(folder: Path | str | None, session: int) -> None:
    """Say that the session is ours at this moment."""
    if folder:
        with suppress(OSError):
            Path(folder, str(session)).touch()


def noted_processes(folder: Path) -> set[Process]:
    """The members of the sessions that are still ours. Renews those notes, and drops the others."""
    notes, now = _read_notes(folder), time.time()
    started = _start_times(set(notes)) if notes else {}
    found: set[Process] = set()
    for session, noted_at in notes.items():
        members = started.get(session, {})
        is_from_another_clock = noted_at > now + _MARGIN
        if members and min(members.values()) <= noted_at + _MARGIN and not is_from_another_clock:
            found.update(members)
            note_session(folder, session)
        elif abs(now - noted_at) > _MARGIN:  # until then, a member may be too new to be listed
            (folder / str(session)).unlink(missing_ok=True)
    return found


def _read_notes(folder: Path) -> dict[int, float]:
    notes = {}
    for path in folder.glob("[0-9]*"):
        with suppress(OSError, ValueError):
            notes[int(path.name)] = path.stat().st_mtime
    return notes


def _start_times(sessions: set[int]) -> dict[int, dict[Process, float]]:
    """For each of the sessions that has members, when each of those started."""
    import psutil

    from claude_cron.system.process_info import UNREADABLE, session_of

    started: dict[int, dict[Process, float]] = defaultdict(dict)
    for pid in psutil.pids():
        if (session := session_of(pid)) and session in sessions:
            with suppress(*UNREADABLE):
                process = psutil.Process(pid)
                started[session][process] = process.create_time()
    return started
