"""Escape sequences: splitting output between them, answering queries, and decoding keys."""

import re

_UNFINISHED = re.compile(
    rb"(?:\x1b(?:\[[0-?]*[ -/]*|[\]P_^X][^\x07\x1b]*\x1b?|[ -/]*)"
    rb"|[\xc2-\xdf]|[\xe0-\xef][\x80-\xbf]?|[\xf0-\xf4][\x80-\xbf]{0,2})\Z"
)
_LONGEST_SEQUENCE = 4096

# What a terminal sends by itself: replies to queries, focus changes and mouse reports.
_NOT_TYPED = re.compile(
    rb"\x1b(?:\[[?>][0-?]*[ -/]*[@-~]|\[<[\d;]*[mM]|\[[IO]|\[[\d;]*[Rt]|[\]P].*?(?:\x07|\x1b\\))"
)
# The kitty keyboard protocol (key, base layout's key, modifiers), then xterm's modifyOtherKeys.
_ENCODED_KEY = re.compile(
    rb"\x1b\[(?P<key>\d+)(?::\d*(?::(?P<base>\d+))?)?;(?P<held>\d+)(?::[12])?(?:;[\d:]*)?u"
    rb"|\x1b\[27;(?P<xterm_held>\d+);(?P<xterm_key>\d+)~"
)
_CONTROL, _LOCKS = 4, 64 | 128


def split_unfinished(data: bytes) -> tuple[bytes, bytes]:
    """The data up to an escape sequence or character that is still arriving, and the rest."""
    last = data.rfind(b"\x1b", -_LONGEST_SEQUENCE, -1)
    match = _UNFINISHED.search(data, last if last >= 0 else max(len(data) - 3, 0))
    return (data[: match.start()], data[match.start() :]) if match else (data, b"")


def query_replies(output: bytes) -> bytes:
    """A terminal's reply to each device-attributes query in the output. Programs wait for it."""
    return b"\x1b[?62;22c" * output.count(b"\x1b[c")


def is_typing(data: bytes) -> bool:
    return bool(_NOT_TYPED.sub(b"", data))


def plain_controls(data: bytes, letters: bytes) -> bytes:
    """The data with Ctrl + any of these letters as its one byte, however it was encoded."""

    def plain(match: re.Match[bytes]) -> bytes:
        key = int(match["base"] or match["key"] or match["xterm_key"]) | 0x20
        held = (int(match["held"] or match["xterm_held"]) - 1) & ~_LOCKS
        return bytes([key & 0x1F]) if held == _CONTROL and key in set(letters) else match[0]

    return _ENCODED_KEY.sub(plain, data)
