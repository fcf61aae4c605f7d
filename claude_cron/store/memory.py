"""What a job remembers from run to run: a summary and a capped log, in ccron's format."""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from claude_cron.system.files import open_private, write_atomically


class Record(NamedTuple):
    id: str
    created_at: str
    content: str


class Memory:
    def __init__(self, base: Path, job_key: str) -> None:
        self._folder = base / "memory" / job_key
        self._summary, self._log = self._folder / "summary.md", self._folder / "log.jsonl"

    def summary(self) -> str:
        with suppress(FileNotFoundError):
            return self._summary.read_text("utf-8-sig", errors="replace")
        return ""

    def write_summary(self, content: str) -> None:
        if content:
            write_atomically(self._summary, content.encode(errors="replace"))
        else:
            self._summary.unlink(missing_ok=True)

    def records(self) -> list[Record]:
        """Newest first."""
        records = []
        for line in self._lines():
            with suppress(ValueError, KeyError, TypeError):
                row = json.loads(line)
                records.append(Record(*(str(row[field]) for field in Record._fields)))
        return records[::-1]

    def append(self, content: str, cap: int) -> Record:
        now = time.time_ns()
        created = datetime.fromtimestamp(now / 1e9, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        record = Record(f"{now:x}", created, content)
        with self._locked():
            lines = [*self._lines(), json.dumps(record._asdict()).encode()]
            write_atomically(self._log, b"\n".join(lines[-cap:]) + b"\n")
        return record

    def copy_to(self, other: Memory) -> None:
        """What the other has already stays as it is."""
        for ours, theirs in (self._summary, other._summary), (self._log, other._log):
            with suppress(FileNotFoundError, FileExistsError):
                write_atomically(theirs, ours.read_bytes(), replace=False)

    def _lines(self) -> list[bytes]:
        with suppress(FileNotFoundError):
            return list(filter(bytes.strip, self._log.read_bytes().splitlines()))
        return []

    @contextmanager
    def _locked(self) -> Iterator[None]:
        lock = open_private(self._folder / ".lock")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        finally:
            os.close(lock)
