"""The private folder through which Claude Code's hooks, status line and editor reach us.

Each writes a file of its own and then that file's name to a FIFO, since payloads written to one
place would interleave.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from shlex import quote
from typing import Any

from claude_cron.claude.fire_gate import FireGate
from claude_cron.claude.hook_commands import (
    HookFolder,
    Hooks,
    command_hook,
    hook_output,
    wait_for_file,
)
from claude_cron.system.broadcast import ATTENDED
from claude_cron.system.reactor import Reactor

NOBODY_IS_THERE = (
    "This is an unattended, scheduled run: nobody is there to grant permissions or answer "
    "questions, so this was refused. Do not ask again or work around it. Do what you can without "
    "it, and say in your answer what was left undone."
)
FOLDER, TOOLS_LISTED = "hooks", "tools-listed"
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
    def __init__(self, reactor: Reactor, folder: Path, holds_fires: bool) -> None:
        self.folder, self._files = folder, HookFolder(reactor, folder, self._read)
        self.gate = FireGate(folder, holds_fires)
        self._names = b""
        self._report = f"cat >{self._files.quoted()}/$$ && {self._files.announce('$$')}"

    def hooks(self, ask_timeout: float, await_tools: bool) -> Hooks:
        hooks = {event: [command_hook(f"{self._report}; exit 0")] for event in _REPORTED}
        if self.gate.is_in_use:
            hooks["UserPromptSubmit"] = [self.gate.hook(self._report)]
        wait = f"[ -e {self._files.quoted(f'../{ATTENDED}')} ] && sleep {ask_timeout:f}; "
        for event, refusal in _REFUSALS.items():
            command = f"{self._report}; {wait}echo {quote(hook_output(event, **refusal))}"
            hooks[event] = [command_hook(command, timeout=int(ask_timeout) + 30)]
        if await_tools:  # the first request waits for this hook, but for no MCP server
            command = f"{wait_for_file(self.folder / TOOLS_LISTED, 30)}; sleep 0.25"
            hooks["SessionStart"].append(command_hook(command, "startup|resume"))
        return hooks

    def status_line(self, users_own: str | None) -> str:
        """A status line command that reports to us, and then runs the user's own."""
        if not users_own:
            return self._report
        keep = f"""input=$(cat); printf '%s\\n' "$input" | {{ {self._report}; }}"""
        return f"""{keep}; printf '%s\\n' "$input" | {{\n{users_own}\n}}"""

    def editor(self, users_own: str) -> str:
        """An editor that swaps the input box's text for ours, and otherwise is the user's own.

        Returns its command, which also works where the folder is mounted `noexec`.
        """
        outgoing, taken, previous = map(self._files.quoted, ("outgoing", "taken", "previous"))
        announce = self._files.announce("swapped")
        run_users_own = quote(f'exec {users_own} "$@"')  # a mistake in it must not break our part
        script = (
            f"mv {outgoing} {taken} 2>/dev/null || eval {run_users_own}\n"
            f'cat "$1" >{previous} && cat {taken} >"$1" && {announce}\n'
        )
        return f"/bin/sh {self.write('editor', script)}"

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.write_text(text, encoding="utf-8", newline="")
        path.chmod(0o600)
        return path

    def offer(self, text: str) -> None:
        """Leave text for our editor to put in the input box."""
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
        self._files.close()

    def _read(self) -> None:
        self._names += self._files.read()
