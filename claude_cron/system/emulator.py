"""pyte, with the modern sequences that it lacks added, and those that it mishandles removed."""

import re
from contextlib import suppress
from itertools import count

import pyte
from pyte.screens import Char, Margins
from wcwidth import wcwidth

_IGNORED = re.compile(
    r"\x1b\[[\d;:]*m"  # colours: only the text is ever read
    r"|\x1b\[(?!\?(?:7|1049)[hl])[<=>?][0-?]*[ -/]*[@-~]"  # private modes and queries
    r"|\x1b\[[0-?]*[ -/]+[@-~]"
    r"|\x1b(?:[P_^X]|\](?![02];))[^\x07\x1b]*(?:\x07|\x1b\\)"  # strings, other than titles
)
# What pyte lacks; and, for speed, a move to a column plus the word after it, which is most output.
_HANDLED_HERE = re.compile(r"\x1b\[(\?1049[hl]|\d{0,4}[ST]|[1-9]\d{0,3}G[ -~]*)")
_CELLS = {chr(code): Char(chr(code)) for code in range(128)}


class Emulator(pyte.Screen):
    def __init__(self, rows: int, columns: int) -> None:
        super().__init__(columns, rows)
        self._stream = pyte.Stream(self)
        self._main_screen: tuple[list[str], int, int] | None = None

    def feed(self, output: str) -> None:
        for index, piece in enumerate(_HANDLED_HERE.split(_IGNORED.sub("", output))):
            if not piece:
                continue
            if index % 2 == 0:
                with suppress(TypeError, ValueError):  # pyte's way to refuse odd parameters
                    self._stream.feed(piece)
            elif "G" in piece:
                column, _, word = piece.partition("G")
                self.cursor.x = min(int(column), self.columns) - 1
                self.draw(word)
            elif piece.startswith("?"):
                self._switch_screen(alternate=piece.endswith("h"))
            else:
                self._scroll(int(piece[:-1] or 1), up=piece.endswith("S"))

    def draw(self, data: str) -> None:
        cursor = self.cursor
        if data.isascii() and cursor.x + len(data) <= self.columns:  # five times as fast
            self.buffer[cursor.y].update(zip(count(cursor.x), map(_CELLS.__getitem__, data)))
            cursor.x += len(data)
        else:  # after most characters without a width, pyte drops the rest of the text
            super().draw("".join(c for c in data if wcwidth(c) > 0))

    @property
    def is_alternate(self) -> bool:
        return self._main_screen is not None

    def text(self) -> list[str]:
        return [self._row(y) for y in range(self.lines)]

    def _row(self, y: int) -> str:
        cells = [" "] * self.columns
        for x, cell in self.buffer[y].items():
            if x < self.columns:
                cells[x] = cell.data
        return "".join(cells).rstrip()

    def erase_in_display(self, how: int = 0, *args: object, **kwargs: object) -> None:
        if how == 2:
            self.buffer.clear()
        elif how != 3:  # 3 is the scrollback
            super().erase_in_display(how)

    def _scroll(self, amount: int, up: bool) -> None:
        top, bottom = self.margins or Margins(0, self.lines - 1)
        row = self.cursor.y
        self.cursor.y = bottom if up else top
        move = self.index if up else self.reverse_index
        for _ in range(min(amount, self.lines)):
            move()
        self.cursor.y = row

    def _switch_screen(self, alternate: bool) -> None:
        if alternate:
            self._main_screen = self._main_screen or (self.text(), self.cursor.x, self.cursor.y)
            self.buffer.clear()
        elif self._main_screen:
            lines, x, y = self._main_screen
            self._main_screen = None
            self.buffer.clear()
            for row, line in enumerate(lines[: self.lines]):
                self.cursor_position(row + 1, 1)
                self.draw(line)
            self.cursor_position(y + 1, x + 1)
