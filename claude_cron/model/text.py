"""Text from users, files or the model, made safe and short enough to show."""

import re
from collections.abc import Sequence

MAX_FILE_BYTES = 1_000_000
ESCAPE_SEQUENCE = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]P_^X][^\x07\x1b\n]*(?:\x07|\x1b\\))"
_UNPRINTABLE = re.compile(rf"{ESCAPE_SEQUENCE}|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """The text without anything that a terminal would obey."""
    return _UNPRINTABLE.sub("", text)


def one_line(text: str, width: int = 200) -> str:
    line = " ".join(printable(text[: width * 20]).split())
    if len(text) > width * 20:
        line += "…"
    return line if len(line) <= width else line[: width - 1] + "…"


def ending(text: str, length: int) -> str:
    """The end of a text. The cut is marked, so that the redactor finds a secret that it splits."""
    return text if len(text) <= length else "…" + text[-length:]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], most: int = 3) -> str:
    """The first few, and how many more there are."""
    shown = ", ".join(one_line(name, 120) for name in names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def fenced(text: str) -> str:
    """A Markdown code block that nothing in the text can close."""
    fence = "`" * max([2, *map(len, re.findall("`+", text))]) + "`"
    return f"{fence}\n{text}\n{fence}"


def decode(content: bytes) -> str:
    """A text file's content, whichever line ends and byte-order mark it was saved with."""
    if len(content) > MAX_FILE_BYTES:
        raise ValueError("is over 1 MB; put the bulk in another file, and have Claude read that")
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError:
        raise ValueError("is not UTF-8 text; save it as UTF-8") from None
