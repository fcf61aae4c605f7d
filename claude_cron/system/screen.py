"""The text that a program has drawn. Its output is parsed only when the text is read."""

import re
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from claude_cron.system.emulator import Emulator

_MAX_UNPARSED = 4096  # little enough that catching up delays no keystroke
_MAX_SKIPPABLE = 1 << 20  # on the alternate screen, where an erase makes earlier output moot
_ERASE = b"\x1b[2J\x1b[H"
_OUTLASTS_ERASE = re.compile(rb"\x1b(?:\][02];[^\x07\x1b]*\x07|\[\?(?:7|1049)[hl]|\[[\d;]*r)")


class Screen:
    def __init__(self, rows: int, columns: int) -> None:
        self._size = rows, columns
        self._unparsed = bytearray()
        self._is_alternate = False  # as far as the output has been parsed
        self.changes = 0

    def feed(self, data: bytes) -> None:
        """Take output, which must not end inside an escape sequence or a character."""
        self._unparsed += data
        self.changes += 1
        if self._is_alternate and _ERASE in data:
            end = self._unparsed.rfind(_ERASE)
            self._unparsed[:end] = b"".join(_OUTLASTS_ERASE.findall(self._unparsed, 0, end))
        if len(self._unparsed) > (_MAX_SKIPPABLE if self._is_alternate else _MAX_UNPARSED):
            self._parsed()

    @property
    def backlog(self) -> int:
        return len(self._unparsed)

    def resize(self, rows: int, columns: int) -> None:
        self._parsed().resize(rows, columns)

    @property
    def lines(self) -> list[str]:
        return self._parsed().text()

    @property
    def title(self) -> str:
        return self._parsed().title

    @cached_property
    def _emulator(self) -> Emulator:
        from claude_cron.system.emulator import Emulator

        return Emulator(*self._size)

    def _parsed(self) -> Emulator:
        if self._unparsed:
            self._emulator.feed(self._unparsed.decode(errors="replace"))
            self._unparsed.clear()
            self._is_alternate = self._emulator.is_alternate
        return self._emulator
