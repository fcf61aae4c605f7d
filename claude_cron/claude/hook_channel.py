"""The private folder through which Claude Code's hooks, status line and editor reach us.

They are lines of shell, since Python would take ten times as long to start. Each writes a file of
its own and then that file's name to a FIFO: payloads written to one place would interleave.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from shlex import quote
from typing import Any

from claude_cron.system.broadcast import ATTENDED
from claude_cron.system.reactor import Reactor

NOBODY_IS_THERE = (
    "This is an unattended, scheduled run: nobody is there to grant permissions or answer "
    "questions, so this was refused. Do not ask again or work around it. Do what you can without "
    "it, and say in your answer what was left undone."
)
FOLDER, TOOLS_LISTED = "spool", "tools-listed"
_REPORTED = (
    "SessionStart",
    "UserPromptSubmit",
    "Stop",
    "StopFailure",
    "SubagentStart",
    "SubagentStop",
    "TeammateIdle",
)
_REFUSALS: dict[str, dict[str, Any]] = {
    "PermissionRequest": {"decision": {"behavior": "deny", "message": NOBODY_IS_THERE}},
    "Elicitation": {"action": "decline"},
}


class HookChannel:
    def __init__(self, reactor: Reactor, folder: Path) -> None:
        folder.mkdir(mode=0o700)
        self.folder, self._reactor = folder, reactor
        os.mkfifo(folder / "fifo", 0o600)
        self._fifo = os.open(folder / "fifo", os.O_RDWR | os.O_NONBLOCK)
        self._names = b""
        reactor.on_readable(self._fifo, self._read)
        # Opened for reading too, a FIFO never blocks a hook, even if we are dead.
        self._announce = f"1<>{self._path('fifo')}"
        self._report = f"cat >{self._path('')}/$$ && echo $$ {self._announce}"

    def hooks(self, ask_timeout: float, await_tools: bool) -> dict[str, Any]:
        def entry(command: str, **more: float) -> list[dict[str, Any]]:
            return [{"hooks": [{"type": "command", "command": command, **more}]}]

        hooks = {event: entry(f"{self._report}; exit 0") for event in _REPORTED}
        wait = f"[ -e {self._path(f'../{ATTENDED}')} ] && sleep {ask_timeout:f}; "
        for event, refusal in _REFUSALS.items():
            reply = json.dumps({"hookSpecificOutput": {"hookEventName": event, **refusal}})
            command = f"{self._report}; {wait}echo {quote(reply)}"
            hooks[event] = entry(command, timeout=int(ask_timeout) + 30)
        if await_tools:  # the first request waits for this hook, but for no MCP server
            missing = f"[ ! -e {self._path(TOOLS_LISTED)} -a $((n += 1)) -lt 600 ]"
            command = f"n=0; while {missing}; do sleep 0.05; done; sleep 0.25"
            hooks["SessionStart"] += [entry(command)[0] | {"matcher": "startup|resume"}]
        return hooks

    def status_line(self, users_own: str | None) -> str:
        if not users_own:
            return self._report
        keep = f"""input=$(cat); printf '%s\\n' "$input" | {{ {self._report}; }}"""
        return f"""{keep}; printf '%s\\n' "$input" | {{\n{users_own}\n}}"""

    def editor(self, users_own: str) -> Path:
        """An editor that swaps the input box's text for ours, and otherwise is the user's own."""
        outgoing, taken, previous = map(self._path, ("outgoing", "taken", "previous"))
        script = (
            f'#!/bin/sh\nmv {outgoing} {taken} 2>/dev/null || exec {users_own} "$@"\n'
            f'cat "$1" >{previous} && cat {taken} >"$1" && echo swapped {self._announce}\n'
        )
        return self.write("editor", script, 0o700)

    def write(self, name: str, text: str, mode: int = 0o600) -> Path:
        path = self.folder / name
        path.write_text(text, encoding="utf-8", newline="")
        path.chmod(mode)
        return path

    def offer(self, text: str) -> None:
        """Leave text for the editor."""
        self.write("outgoing", text)

    @property
    def has_news(self) -> bool:
        return bool(self._names)

    def take(self) -> Iterator[tuple[float, dict[str, Any]]]:
        """The payloads that have arrived, each with the time it was written."""
        self._read()
        *names, self._names = self._names.split(b"\n")
        for name in names:
            with suppress(OSError, ValueError):
                if name == b"swapped":
                    yield 0, {"replaced": (self.folder / "previous").read_text("utf-8")}
                    continue
                path = self.folder / str(int(name))
                written_at, payload = path.stat().st_mtime, path.read_bytes()
                path.unlink()
                yield written_at, json.loads(payload)

    def close(self) -> None:
        self._reactor.on_readable(self._fifo, None)
        os.close(self._fifo)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _path(self, name: str) -> str:
        return quote(str(self.folder / name))

    def _read(self) -> None:
        self._names += self._reactor.read(self._fifo) or b""
