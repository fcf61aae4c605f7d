"""Takes secrets out of a transcript, so that Claude Code can still resume it."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from claude_cron.model.redaction import Redactor
from claude_cron.system.files import write_atomically


def redact_transcript(transcript: Path, redact: Redactor) -> None:
    """Redact the transcript in place, and its folder of subagents and long tool results."""
    if redact.is_empty:
        return
    for path in transcript, *transcript.with_suffix("").rglob("*"):
        if path.is_file() and not path.is_symlink():
            content = path.read_bytes()
            if path.suffix == ".jsonl":
                redacted = b"".join(_rows(content, redact))
            else:
                redacted = _plain(content, redact)
            if redacted != content:
                write_atomically(path, redacted)


def _rows(content: bytes, redact: Redactor) -> Iterator[bytes]:
    for line in content.splitlines(keepends=True):
        if not redact.may_be_in(line):
            yield line
            continue
        try:
            row = json.loads(line)
        except ValueError:  # the last row of a Claude that was killed
            yield _plain(line, redact)
            continue
        redacted = _value(row, redact)
        yield (
            line
            if redacted == row
            else json.dumps(redacted, separators=(",", ":")).encode() + b"\n"
        )


def _value(value: Any, redact: Redactor) -> Any:
    if isinstance(value, str):
        return redact.only_if_found(value)
    if isinstance(value, list):
        return [_value(each, redact) for each in value]
    if not isinstance(value, dict):
        return value
    redacted = {redact.only_if_found(key): _value(each, redact) for key, each in value.items()}
    if value.get("type") == "thinking" and "thinking" in value and redacted != value:
        return {"type": "text", "text": redacted["thinking"]}  # the API checks its signature
    return redacted


def _plain(content: bytes, redact: Redactor) -> bytes:
    if not redact.may_be_in(content):
        return content
    text = content.decode(errors="replace")
    redacted = redact.only_if_found(text)
    return content if redacted == text else redacted.encode()
