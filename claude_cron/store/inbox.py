"""The folder in which hooks in the user's own Claude Code leave their events for the daemon."""

import json
import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from shlex import quote
from typing import Any

from claude_cron.core.hook_filter import HOOK_EVENTS
from claude_cron.store.base import private_folder

WAKE = "wake"


class Inbox:
    def __init__(self, base: Path) -> None:
        self.folder = base / "events"

    def command(self, event: str) -> str:
        """A line of shell, as Python is too slow to start. It waits for nobody, and never fails.

        It keeps its input only if a living daemon has asked for such events.
        """
        return (
            f'd={quote(str(self.folder))}; {{ [ -z "$CLAUDE_CRON_JOB" ] && read -r p <"$d/{event}"'
            ' && kill -0 "$p" && cat >"$d/$$.part" && mv "$d/$$.part" "$d/$$.json" || cat; }'
            " >/dev/null 2>&1; exit 0"
        )

    def wake_daemon(self) -> None:
        """For a process that has queued or ended a run. No daemon, no harm."""
        with suppress(OSError):
            (self.folder / WAKE).touch()

    def open(self) -> None:
        """What lies here is from before, and stale."""
        for path in private_folder(self.folder).iterdir():
            path.unlink(missing_ok=True)

    def ask_for(self, events: Collection[str]) -> None:
        for event in HOOK_EVENTS:
            if event not in events:
                (self.folder / event).unlink(missing_ok=True)
            elif not (self.folder / event).exists():
                (private_folder(self.folder) / event).write_text(f"{os.getpid()}\n")

    def take(self) -> Iterator[dict[str, Any]]:
        """Oldest first. Each is removed once the caller has dealt with it."""
        for path in sorted(self.folder.glob("*.json"), key=lambda path: path.stat().st_mtime_ns):
            payload = None
            with suppress(ValueError):
                payload = json.loads(path.read_bytes())
            if isinstance(payload, dict):
                yield payload
            path.unlink()
