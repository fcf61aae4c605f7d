"""Our conversations, kept out of Claude Code's folder so that `claude -c` opens the user's own.

The folder may be one of the user's too. So each transcript that we put there gets an empty file of
its name in `.ours`, and no other is ever deleted.
"""

import os
import re
import shutil
from contextlib import closing, suppress
from pathlib import Path

from claude_cron.store.database import Database
from claude_cron.system.files import private_folder

_NAMED_BY_SESSION = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}(\.jsonl)?(\.partial)?")


class Transcripts:
    def __init__(self, base: Path) -> None:
        self._base, self._folder = base, base / "transcripts"
        self._marks = self._folder / ".ours"

    def put_away(self, transcript: Path) -> None:
        self._adopt_unmarked()
        kept, mark = self._folder / transcript.name, self._marks / transcript.stem
        if not mark.exists() and (kept.exists() or kept.with_suffix("").exists()):
            return  # the user's own has that name
        private_folder(self._marks)
        mark.touch(0o600)
        _move(transcript, kept)
        if kept.exists():
            os.utime(kept)  # the retention period counts from now
        else:
            mark.unlink(missing_ok=True)

    def bring_back(self, transcript: Path) -> bool:
        """Return it to where Claude Code wrote it. False if we do not have it."""
        if not (kept := self._folder / transcript.name).exists():
            return False
        _move(kept, private_folder(transcript.parent) / transcript.name)
        if not kept.exists():
            (self._marks / transcript.stem).unlink(missing_ok=True)
        return True

    def prune(self, before: float) -> None:
        self._adopt_unmarked()
        for mark in self._marks.glob("*"):
            transcript = self._folder / f"{mark.name}.jsonl"
            with suppress(FileNotFoundError):
                if transcript.stat().st_mtime < before:
                    shutil.rmtree(transcript.with_suffix(""), ignore_errors=True)
                    transcript.unlink()
                    mark.unlink()

    def _adopt_unmarked(self) -> None:
        """Mark, once, what release 0.1.0 has put away: it made no marks.

        That is each transcript that the history names. A run that was cut off has named none, so
        the others count too if the folder is as 0.1.0 made it: private, with nothing else in it.
        """
        if self._marks.exists() or not self._folder.is_dir():
            return
        names = [name for name in os.listdir(self._folder) if not name.startswith(".")]
        sessions = {name.removesuffix(".jsonl") for name in names if name.endswith(".jsonl")}
        is_private = self._folder.stat().st_mode & 0o077 == 0
        if not (is_private and all(map(_NAMED_BY_SESSION.fullmatch, names))):
            with closing(Database(self._base)) as db:
                sessions &= set(db.column("SELECT session_id FROM runs"))
        for session in sessions:
            (private_folder(self._marks) / session).touch(0o600)


def _move(source: Path, target: Path) -> None:
    """Move a transcript, and the folder of its subagents and tool results. Replace nothing."""
    for old, new in (source, target), (source.with_suffix(""), target.with_suffix("")):
        if old.exists() and not new.exists():
            partial = new.with_name(f"{new.name}.partial")  # the disk may fill up half-way
            Path(shutil.move(old, partial)).rename(new)
