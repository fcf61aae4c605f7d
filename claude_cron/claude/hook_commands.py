"""What our hooks are built from. They are lines of shell, as Python takes ten times as long."""

import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from shlex import quote
from typing import Any

from claude_cron.system.reactor import Reactor

Hooks = dict[str, list[dict[str, Any]]]  # the `hooks` setting, by event
# Of a context over 10,000 UTF-16 units, the model gets only a preview. The limit is for each hook.
LONGEST_CONTEXT = 9_900


def command_hook(command: str, matcher: str = "", **options: float) -> dict[str, Any]:
    """An entry for an event's list in the `hooks` setting."""
    entry = {"hooks": [{"type": "command", "command": command, **options}]}
    return {"matcher": matcher, **entry} if matcher else entry


def hook_output(event: str, **fields: object) -> str:
    """What a hook prints to answer an event."""
    return json.dumps({"hookSpecificOutput": {"hookEventName": event, **fields}})


def wait_for_file(path: Path, timeout: float) -> str:
    """A line of shell that waits until the file exists."""
    is_missing = f"[ ! -e {quote(str(path))} -a $((n += 1)) -lt {round(timeout * 20)} ]"
    return f"n=0; while {is_missing}; do sleep 0.05; done"


class HookFolder:
    """A private folder, with a FIFO through which a hook can wake us."""

    def __init__(self, reactor: Reactor, path: Path, on_readable: Callable[[], None]) -> None:
        path.mkdir(mode=0o700)
        os.mkfifo(path / "fifo", 0o600)
        self._reactor, self._path = reactor, path
        self._fifo = os.open(path / "fifo", os.O_RDWR | os.O_NONBLOCK)
        reactor.on_readable(self._fifo, on_readable)

    def quoted(self, name: str = "") -> str:
        return quote(str(self._path / name))

    def announce(self, word: str) -> str:
        """A line of shell that writes to the FIFO. Opened for reading too, it never blocks."""
        return f"echo {word} 1<>{self.quoted('fifo')}"

    def read(self) -> bytes:
        return self._reactor.read(self._fifo) or b""

    def close(self) -> None:
        self._reactor.on_readable(self._fifo, None)
        os.close(self._fifo)
        shutil.rmtree(self._path, ignore_errors=True)
