"""One conversation, which can outlast a process, and the reading of its transcript."""

import glob
import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from claude_cron.claude.ownership import fingerprint_of_row, is_typed
from claude_cron.claude.resuming import PastRows
from claude_cron.claude.rows import Row, timestamp
from claude_cron.claude.transcript_state import TranscriptState

_BULKY_AND_UNUSED = b'{"type":"api-request', b'{"type":"file-history'


class Conversation:
    def __init__(
        self, session_id: str, ours: bool, transcript: TranscriptState, since: float = 0
    ) -> None:
        self.id, self.ours = session_id, ours
        self._pattern = f"projects/*/{session_id}.jsonl"
        self.path: Path | None = None
        self.sent: set[int] = set()  # the fingerprints of our prompts in it
        self.cost = 0.0  # Claude Code's total for it
        self._is_joined = False  # the user has written in it
        self._transcript = transcript
        self._offsets: dict[str, int] = {}  # by file name, as entering a worktree moves the files
        # A conversation of the user's has earlier rows, which do not count for this run.
        self._since = 0 if ours else since
        self._in_the_past = False
        self._kept_for = 0.0  # set once it has been backdated

    @property
    def exists(self) -> bool:
        return self.path is not None and self.path.exists()

    def glob(self, config: Path) -> str:
        return f"{glob.escape(str(config))}/{self._pattern}"

    def read(self, config: Path) -> bool:
        """Add the transcript's new rows to the transcript state. True if there were any."""
        if not self.exists:
            self.path = next(config.glob(self._pattern), self.path)
        if self.path is None:
            return False
        before = sum(self._offsets.values())
        for path in *_subagent_files(self.path), self.path:
            for row in self._new_rows(path):
                with suppress(AttributeError, KeyError, TypeError, ValueError):  # a new format
                    self._add(row, agent="" if path == self.path else path.stem)
        if (grown := sum(self._offsets.values()) > before) and self._kept_for:
            self.backdate(self._kept_for)  # rows also come long after a turn
        return grown

    def backdate(self, kept_for: float) -> None:
        """Date the transcript before the folder's newest other one, which `claude -c` opens.

        Claude Code's clean-up also goes by the date, so this stays well within `kept_for`.
        """
        self._kept_for = kept_for
        with suppress(OSError, ValueError):
            if self.ours and self.path and not self._is_joined:
                others = set(self.path.parent.glob("*.jsonl")) - {self.path}
                newest = max(path.stat().st_mtime for path in others)
                if time.time() - newest < kept_for / 2:
                    os.utime(self.path, (newest - 1, newest - 1))

    def adopt(self, path: Path, sent: set[int], cost: float) -> None:
        """Take over a transcript of ours from an earlier driver, and pass over its rows so far."""
        self.path, self.sent = path, sent
        self._offsets = {each.name: each.stat().st_size for each in _subagent_files(path)}
        past = PastRows()
        for row in self._new_rows(path):
            past.add(row)
        self.cost = max(cost, past.cost)
        self.append(*past.resetting_rows())

    def append(self, *rows: Row) -> None:
        """Add rows to a transcript of ours, while no process has it open."""
        if self.ours and self.path and self.exists:
            with self.path.open("a") as file:
                if file.tell() > self._offsets.get(self.path.name, 0):
                    file.write("\n")  # a Claude Code that was killed can leave half a row
                for row in rows:
                    line = json.dumps(row | {"sessionId": self.id}, separators=(",", ":"))
                    file.write(f"{line}\n")

    def update_cost(self, total: float) -> None:
        """Take Claude Code's new total, and count the increase for the run."""
        if not self._in_the_past:
            self._transcript.add_cost(max(total - self.cost, 0))
        self.cost = total

    def _add(self, row: Row, agent: str) -> None:
        if self._since and "timestamp" in row:
            self._in_the_past = timestamp(row) < self._since
        if row.get("type") == "cost-state":
            # A row that is written in mid-session can be older than the status line's total.
            self.update_cost(max(row["totalCostUSD"], self.cost))
        elif not self._in_the_past:
            if not agent and is_typed(row) and fingerprint_of_row(row) not in self.sent:
                self._is_joined = True
            self._transcript.add(row, agent)

    def _new_rows(self, path: Path) -> Iterator[Row]:
        offset = self._offsets.get(path.name, 0)
        with suppress(OSError):
            if path.stat().st_size <= offset:
                return
            with path.open("rb") as file:
                file.seek(offset)
                for line in file:
                    if not line.endswith(b"\n"):
                        break
                    offset = self._offsets[path.name] = offset + len(line)
                    if not line.startswith(_BULKY_AND_UNUSED):
                        with suppress(ValueError):
                            yield json.loads(line)


def _subagent_files(transcript: Path) -> Iterator[Path]:
    return transcript.with_suffix("").glob("subagents/**/agent-*.jsonl")
