"""What a program has drawn. Output is parsed only when somebody looks."""

from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from claude_cron.terminal.emulator import Emulator

_MOST_UNPARSED = 4096  # little enough that catching up delays no keystroke


class Screen:
    def __init__(self, rows: int, columns: int) -> None:
        self._size = rows, columns
        self._unparsed = bytearray()
        self.changes = 0

    def feed(self, data: bytes) -> None:
        """Take output, which must not end inside an escape sequence or a character."""
        self._unparsed += data
        self.changes += 1
        if len(self._unparsed) > _MOST_UNPARSED:
            self._caught_up()

    def resize(self, rows: int, columns: int) -> None:
        self._caught_up().resize(rows, columns)

    @property
    def lines(self) -> list[str]:
        return self._caught_up().text()

    @property
    def title(self) -> str:
        return self._caught_up().title

    @cached_property
    def _emulator(self) -> "Emulator":
        from claude_cron.terminal.emulator import Emulator

        return Emulator(*self._size)

    def _caught_up(self) -> "Emulator":
        if self._unparsed:
            self._emulator.feed(self._unparsed.decode(errors="replace"))
            self._unparsed.clear()
        return self._emulator
