"""Whether a conversation that we started has become the user's.

`claude -c` during a run opens the run's conversation, and the user can type into our TUI. We
neither move nor change a conversation that they have open or have written in.
"""

import json
import os
import re
from collections.abc import Iterator, Set
from contextlib import suppress
from pathlib import Path
from zlib import crc32

from claude_cron.claude.hook_channel import NOBODY_IS_THERE
from claude_cron.claude.prompts import RESETS, essence, slash_command
from claude_cron.claude.rows import Row, text_of
from claude_cron.claude.settings_files import read_json

_ANY_COMMAND = 0  # a transcript may call a command by another name than was typed
_COMMAND = re.compile(r"(?:<command-message>[^<]*</command-message>\s*)?<command-name>([^<]*)")
_NOT_TYPED = (
    "<",
    "[Request interrupted",
    "Another Claude session",
    "Operation stopped by hook",
    NOBODY_IS_THERE,
)
_SAYS_NOTHING = *RESETS, "/exit"


def fingerprints(prompt: str) -> set[int]:
    """Checksums by which to recognise a prompt in a transcript. A long loop keeps many."""
    marks = {fingerprint(prompt)}
    if slash_command(prompt) not in (None, *_SAYS_NOTHING):
        marks.add(_ANY_COMMAND)
    return marks


def is_users(transcript: Path, sent: Set[int] | None) -> bool:
    """Whether the user has the conversation open, or has written a prompt that is not in `sent`.

    `sent` is None if the process that knew it has died. Then only the first prompt is ours.
    """
    if _is_open(transcript):
        return True
    prompts = set(prompts_in(transcript))
    return len(prompts) > 1 if sent is None else not prompts <= sent


def is_typed(row: Row) -> bool:
    """Whether a row is a prompt from us or a person, and not one that Claude Code has made."""
    is_made = row.get("isMeta") or row.get("isCompactSummary") or row.get("ownNote")
    if is_made or row.get("type") != "user" or row.get("promptSource") == "system":
        return False
    text = text_of(row)
    if command := _COMMAND.match(text):
        return command[1] not in _SAYS_NOTHING
    return text.strip() not in ("", *_SAYS_NOTHING) and not text.startswith(_NOT_TYPED)


def fingerprint_of_row(row: Row) -> int:
    text = text_of(row)
    return _ANY_COMMAND if _COMMAND.match(text) else fingerprint(text)


def _is_open(transcript: Path) -> bool:
    for path in transcript.parents[2].glob("sessions/*.json"):
        session = read_json(path)
        if session.get("sessionId") == transcript.stem:
            with suppress(OSError, KeyError, TypeError):
                os.kill(session["pid"], 0)
                return True
    return False


def prompts_in(transcript: Path) -> Iterator[int]:
    with suppress(OSError), transcript.open("rb") as lines:
        for line in lines:
            if b'"type":"user"' in line and b'"tool_result"' not in line:
                with suppress(AttributeError, ValueError, KeyError, TypeError):
                    if is_typed(row := json.loads(line)):
                        yield fingerprint_of_row(row)


def fingerprint(text: str) -> int:
    return crc32(essence(text).encode(errors="replace"))
