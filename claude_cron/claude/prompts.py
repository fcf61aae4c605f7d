"""A run's prompt, and how it gets into a new Claude Code process."""

import os
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from claude_cron.claude.program import config_dir
from claude_cron.model.job import Job
from claude_cron.workspace.checkouts import checkout_root

RESETS = CLEAR, COMPACT = "/clear", "/compact"
LONGEST_ARGUMENT = 100_000  # bytes; Linux starts no program with much more in one
_LOOP = r"(?<![\w/.])/loop(?![\w/-])|\bCronCreate\b|\bScheduleWakeup\b"


class Prompt(NamedTuple):
    text: str
    has_outside_text: bool = False  # from an event or a command's output, so not to be trusted
    continues_work: bool = False  # it takes up interrupted work, in that work's folder and mode
    context: str = ""  # our own text for the model, if the prompt is a slash command

    @property
    def in_full(self) -> str:
        """All that the model is given, for the log."""
        return "\n\n".join(filter(None, [self.context, self.text]))

    @property
    def must_be_piped(self) -> bool:
        """Whether it is a slash command with outside text, which needs a new process's stdin.

        Claude Code puts a command's arguments into its shell steps, unless they were piped in.
        """
        return self.has_outside_text and self.text.lstrip().startswith("/")


def slash_command(prompt: str) -> str | None:
    match = re.match(r"/[\w:.-]+(?=\s|$)", prompt)
    return match[0] if match else None


def essence(text: str) -> str:
    """The text without whitespace and the invisible characters that Claude Code drops."""
    composed = unicodedata.normalize("NFC", "".join(text.split()))
    unseen = (c for c in set(composed) if unicodedata.category(c) in ("Cc", "Cf", "Cn", "Mn"))
    return composed.translate(dict.fromkeys(map(ord, unseen)))


def split_for_launch(prompt: Prompt) -> tuple[list[str], str]:
    """A first prompt as arguments and standard input, which Claude Code joins with a newline.

    Standard input is exact, takes any size and is not shown by `ps`. But only an argument can
    start a slash command, and only there do its own arguments count as the user's words.
    """
    text = prompt.text
    if not (command := slash_command(text)):
        return [], text
    if prompt.must_be_piped or len(os.fsencode(text)) > LONGEST_ARGUMENT:
        return ["--", command], text[len(command) + 1 :]
    return ["--", text], ""


def asks_for_loop(job: Job, env: Mapping[str, str]) -> bool:
    """Whether the prompt, or a slash command of the user's that it names, has a `/loop`."""
    texts = [job.prompt, *job.allowed_tools]
    if command := slash_command(job.prompt):
        name, workdir = command[1:].replace(":", "/"), Path(job.workdir)
        project = {workdir / ".claude", (checkout_root(workdir) or workdir) / ".claude"}
        for folder in config_dir(env), *project:
            for file in f"commands/{name}.md", f"skills/{name}/SKILL.md":
                with suppress(OSError):
                    texts.append((folder / file).read_text("utf-8", errors="replace"))
    return any(re.search(_LOOP, text) for text in texts)
