"""One conversation, which can outlast a process, and its transcript as it grows."""

import glob
import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from claude_cron.claude.ownership import fingerprint_of_row, is_typed
from claude_cron.claude.transcript_state import Row, TranscriptState, timestamp

_BULKY_AND_UNUSED = b'{"type":"api-request', b'{"type":"file-history'


class Conversation:
    def __init__(
        self, session_id: str, ours: bool, transcript: TranscriptState, since: float = 0
    ) -> None:
        self.id, self.ours = session_id, ours
        self._pattern = f"projects/*/{session_id}.jsonl"
        self.path: Path | None = None
        self.sent: set[int] = set()  # the fingerprints of our prompts in it
        self._is_joined = False  # the user has written in it
        self._transcript = transcript
        self._offsets: dict[str, int] = {}  # by file name, as entering a worktree moves the files
        self._cost = 0.0
        # One of the user's own comes with a past, which is none of this run's doing.
        self._since = 0 if ours else since
        self._in_the_past = False
        self._kept_for = 0.0  # once it has stepped back

    @property
    def exists(self) -> bool:
        return self.path is not None and self.path.exists()

    def glob(self, config: Path) -> str:
        return f"{glob.escape(str(config))}/{self._pattern}"

    def read(self, config: Path) -> bool:
        """Add the new rows to the account. True if there were any."""
        if not self.exists:
            self.path = next(config.glob(self._pattern), self.path)
        if self.path is None:
            return False
        before = sum(self._offsets.values())
        for path in *self.path.with_suffix("").glob("subagents/**/agent-*.jsonl"), self.path:
            for row in self._new_rows(path):
                with suppress(AttributeError, KeyError, TypeError, ValueError):  # a new format
                    self._add(row, agent="" if path == self.path else path.stem)
        if (grown := sum(self._offsets.values()) > before) and self._kept_for:
            self.step_back(self._kept_for)  # rows also come long after a turn
        return grown

    def step_back(self, kept_for: float) -> None:
        """Date it before the folder's newest other one, since `claude -c` goes by that date.

        Claude Code's clean-up does too, so this stays well within the time it keeps transcripts.
        """
        self._kept_for = kept_for
        with suppress(OSError, ValueError):
            if self.ours and self.path and not self._is_joined:
                others = set(self.path.parent.glob("*.jsonl")) - {self.path}
                newest = max(path.stat().st_mtime for path in others)
                if time.time() - newest < kept_for / 2:
                    os.utime(self.path, (newest - 1, newest - 1))

    def leave_worktree(self) -> None:
        """Have `--resume` start in the job's folder, by the row that ExitWorktree would write."""
        row = {"type": "worktree-state", "worktreeSession": None, "sessionId": self.id}
        if self.ours and self.path and self.exists:
            with self.path.open("a") as file:
                file.write(json.dumps(row, separators=(",", ":")) + "\n")

    def cost_is(self, total: float) -> None:
        if not self._in_the_past:
            self._transcript.add_cost(max(total - self._cost, 0))
        self._cost = total

    def _add(self, row: Row, agent: str) -> None:
        if self._since and "timestamp" in row:
            self._in_the_past = timestamp(row) < self._since
        if row.get("type") == "cost-state":
            self.cost_is(row["totalCostUSD"])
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
