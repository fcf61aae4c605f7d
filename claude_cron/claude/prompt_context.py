"""Gives the model our own text beside a slash command, as a UserPromptSubmit hook's context.

A command has to come first in a prompt and takes all that follows, so our text has no place there.
"""

import re
from pathlib import Path
from shlex import quote

from claude_cron.claude.hook_commands import LONGEST_CONTEXT, Hooks, command_hook, hook_output
from claude_cron.claude.host import Log
from claude_cron.claude.prompts import Prompt, slash_command
from claude_cron.claude.settings import Settings


class PromptContext:
    """The context hooks of one process. Each hands over one part of the text, once."""

    def __init__(self, folder: Path, prompt: Prompt) -> None:
        """Make room for that prompt's context, and for a somewhat longer one in a later run."""
        self._command = slash_command(prompt.text)
        room = len(_split(prompt.context)) + 1 if self._command else 0
        self._files = [folder / f"context-{number}" for number in range(room)]
        self._was_missed = False

    def hooks(self) -> Hooks:
        is_ours = quote(f'"prompt":"{self._command}')
        commands = [
            f"case $(cat) in *{is_ours}*) cat {file} 2>/dev/null && rm {file};; esac; exit 0"
            for file in map(quote, map(str, self._files))
        ]
        return {"UserPromptSubmit": [*map(command_hook, commands)]} if commands else {}

    def has_room_for(self, text: str) -> bool:
        return len(_split(text)) <= len(self._files)

    def offer(self, text: str) -> None:
        """Leave the text for the command that is about to be submitted."""
        self.withdraw()
        self._was_missed = False
        for file, part in zip(self._files, _split(text), strict=False):
            file.write_text(hook_output("UserPromptSubmit", additionalContext=part))

    def withdraw(self) -> None:
        """Remove what no hook has taken, so that it cannot go with a later prompt."""
        for file in filter(Path.exists, self._files):
            file.unlink(missing_ok=True)
            self._was_missed = True

    def warn_if_missed(self, log: Log, settings: Settings) -> None:
        if self._was_missed:
            why = settings.why_no_hooks() or "Claude Code ran no hook for it"
            log.warn(f"{self._command} ran without our added text, such as the memory, as {why}")


def _split(text: str) -> list[str]:
    """Cut the text into parts that each fit one hook, at the end of a line where there is one."""
    size = LONGEST_CONTEXT // 2 if max(text, default="") > "\uffff" else LONGEST_CONTEXT
    parts = re.findall(rf"(?s).{{1,{size}}}(?:\n|\Z)|.{{{size}}}", text)
    if len(parts) == 1:
        return parts
    # Hooks run side by side, so their contexts can come in any order.
    return [f"(part {number} of {len(parts)})\n{part}" for number, part in enumerate(parts, 1)]
