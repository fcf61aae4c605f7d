"""Our conversations, kept out of Claude Code's folder so that `claude -c` opens the user's own."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from claude_cron.store.base import private_folder


class Transcripts:
    def __init__(self, base: Path) -> None:
        self._folder = base / "transcripts"

    def put_away(self, transcript: Path) -> None:
        _move(transcript, kept := private_folder(self._folder) / transcript.name)
        with suppress(FileNotFoundError):
            os.utime(kept)  # the retention period counts from now

    def bring_back(self, transcript: Path) -> bool:
        """Return it to where Claude Code wrote it. False if we do not have it."""
        if not (kept := self._folder / transcript.name).exists():
            return False
        _move(kept, private_folder(transcript.parent) / transcript.name)
        return True

    def prune(self, before: float) -> None:
        for transcript in self._folder.glob("*.jsonl"):
            if transcript.stat().st_mtime < before:
                shutil.rmtree(transcript.with_suffix(""), ignore_errors=True)
                transcript.unlink(missing_ok=True)


def _move(source: Path, target: Path) -> None:
    """Move a transcript, and the folder of its subagents and tool results. Replace nothing."""
    for old, new in (source, target), (source.with_suffix(""), target.with_suffix("")):
        if old.exists() and not new.exists():
            partial = new.with_name(f"{new.name}.partial")  # the disk may fill up half-way
            Path(shutil.move(old, partial)).rename(new)
