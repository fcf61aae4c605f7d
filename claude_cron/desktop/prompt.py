"""A task's SKILL.md. The app writes descriptions unquoted, so its header is not always YAML."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from claude_cron.model.text import MAX_FILE_BYTES, decode, one_line

_HEADER = re.compile(r"\s*---[ \t]*\n(?=[\w-]+:)(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_ENTRY = re.compile(r"^([\w-]+):(?:[ \t]*[>|][+-]?$)?(.*(?:\n[ \t]+.*)*)", re.MULTILINE)
_PLAIN = re.compile(r"(?!(?:true|false|null|yes|no|on|off)$)[a-z][\w .,()/-]*", re.IGNORECASE)


class PromptFile(NamedTuple):
    header: dict[str, str]
    body: str


def read(path: Path) -> PromptFile:
    """Raises ValueError, with a message for the user."""
    try:
        with path.open("rb") as file:
            return parse(decode(file.read(MAX_FILE_BYTES + 1)))
    except OSError as error:
        raise ValueError(f"{path} cannot be read ({error.strerror})") from None
    except ValueError as error:
        raise ValueError(f"{path} {error}") from None


def parse(text: str) -> PromptFile:
    if not (header := _HEADER.match(text)):
        return PromptFile({}, text.strip())
    entries = {key.lower(): _unquote(value) for key, value in _ENTRY.findall(header[1])}
    return PromptFile(entries, text[header.end() :].strip())


def render(slug: str, description: str, body: str) -> bytes:
    header = f"name: {_quote(slug)}\ndescription: {_quote(one_line(description, 1024) or slug)}"
    return f"---\n{header}\n---\n\n{body}\n".encode()


def _quote(value: str) -> str:
    return value if _PLAIN.fullmatch(value) else json.dumps(value, ensure_ascii=False)


def _unquote(value: str) -> str:
    value = " ".join(value.split())
    if value.startswith('"'):
        with suppress(ValueError):
            return str(json.loads(value))
    return value[1:-1].replace("''", "'") if re.fullmatch("'.*'", value) else value
