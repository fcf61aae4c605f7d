"""The folder in which hooks in the user's own Claude Code leave their events for the daemon.

It may be a folder of the user's too, so a file is removed only if its name and content are ours.
"""

import json
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from shlex import quote
from typing import Any

from claude_cron.model.hook_filter import HOOK_EVENTS
from claude_cron.system.files import private_folder, write_atomically

WAKE = "wake"


class Inbox:
    def __init__(self, base: Path) -> None:
        self.folder = base / "events"

    def command(self, event: str) -> str:
        """The hook's shell command, as Python starts too slowly. It never blocks or fails.

        It saves its input only if a running daemon has asked for such events.
        """
        return (
            f'd={quote(str(self.folder))}; {{ [ -z "$CLAUDE_CRON_JOB" ] && read -r p <"$d/{event}"'
            ' && kill -0 "$p" && cat >"$d/$$.part" && mv "$d/$$.part" "$d/$$.json" || cat; }'
            " >/dev/null 2>&1; exit 0"
        )

    def wake_daemon(self) -> None:
        """Tell the daemon, if there is one, that a run was queued or has ended."""
        with suppress(OSError):
            (self.folder / WAKE).touch()

    def open(self) -> None:
        """Create the folder, and remove what an earlier daemon and its hooks left in it."""
        self.ask_for(())
        for path, _ in self._events():
            path.unlink(missing_ok=True)
        for path in self._written_by_hooks(".part"):
            if _content(path).startswith(b'{"session_id"'):
                path.unlink(missing_ok=True)

    def ask_for(self, events: Collection[str]) -> None:
        private_folder(self.folder)
        for event in HOOK_EVENTS:
            path = self.folder / event
            if event in events and not path.exists():
                write_atomically(path, b"%d\n" % os.getpid())
            elif event not in events and re.fullmatch(rb"\d+\n", _content(path)):
                path.unlink(missing_ok=True)

    def take(self, most: int) -> Iterator[dict[str, Any]]:
        """The oldest events. Each is removed once the caller has dealt with it."""
        for path, payload in islice(self._events(), most):
            yield payload
            path.unlink()

    def _events(self) -> Iterator[tuple[Path, dict[str, Any]]]:
        for path in sorted(self._written_by_hooks(".json"), key=lambda p: p.lstat().st_mtime_ns):
            payload = None
            with suppress(ValueError):
                payload = json.loads(_content(path))
            if isinstance(payload, dict) and "hook_event_name" in payload:
                yield path, payload

    def _written_by_hooks(self, suffix: str) -> list[Path]:
        """The files that are named after a process id, as a hook's are."""
        return [path for path in self.folder.glob(f"*{suffix}") if path.stem.isdecimal()]


def _content(path: Path) -> bytes:
    with suppress(OSError):
        return path.read_bytes()
    return b""
