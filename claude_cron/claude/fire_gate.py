"""Holds each fire of a /loop at its UserPromptSubmit hook, until the work before it is judged."""

from pathlib import Path
from shlex import quote
from time import monotonic
from typing import Any

from claude_cron.claude.events import Submitted
from claude_cron.claude.hook_commands import LONGEST_CONTEXT, command_hook, hook_output

_HOOK_TIMEOUT = 20 * 86400  # after which the fire would go ahead; much more overflows a timer


class FireGate:
    def __init__(self, folder: Path, is_in_use: bool) -> None:
        self._folder, self.is_in_use = folder, is_in_use
        self._context = folder / "fire-context"
        self.is_closed, self.closed_at = False, 0.0
        self.held: Submitted | None = None

    def hook(self, report: str) -> dict[str, Any]:
        own, context = f"{quote(str(self._folder))}/held-$$", quote(str(self._context))
        wait = f"while [ -e {own} ]; do sleep 0.05; done"
        command = f": >{own}; {report}; {wait}; cat {context} 2>/dev/null && rm {context}; exit 0"
        return command_hook(command, timeout=_HOOK_TIMEOUT)

    def close(self) -> None:
        self.is_closed, self.closed_at = self.is_in_use, monotonic()

    def open(self, context: str) -> Submitted | None:
        """Let the next prompt pass, with that text for the model. Returns it if it was waiting."""
        if context and self.is_in_use:
            text = context.encode("utf-16-le")[: 2 * LONGEST_CONTEXT].decode("utf-16-le", "ignore")
            self._context.write_text(hook_output("UserPromptSubmit", additionalContext=text))
        held, self.held, self.is_closed = self.held, None, False
        if held:
            self._release()
        return held

    def admits(self, submitted: Submitted) -> bool:
        """A background task's notice, which comes in a tag, belongs to the turn that began it."""
        if self.is_closed and not submitted.prompt.startswith(("<task-", "<teammate-")):
            self.held = submitted
            return False
        self._release()
        return True

    def _release(self) -> None:
        for file in self._folder.glob("held-*") if self.is_in_use else ():
            file.unlink(missing_ok=True)
