"""Where everything about a run is told and kept. Trouble with the disk never ends a loop."""

import glob
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from claude_cron.core.outcome import Outcome, Verdict
from claude_cron.core.pace import hold_end
from claude_cron.core.record import Run
from claude_cron.run import recovery
from claude_cron.run.display import Display
from claude_cron.store.base import RETENTION_DAYS
from claude_cron.store.history import History
from claude_cron.store.hold import Hold, HoldFile
from claude_cron.store.lease import Lease
from claude_cron.store.transcripts import Transcripts
from claude_cron.terminal.reactor import Reactor

_PROMPT_KEPT = 4000


class Journal:
    def __init__(self, base: Path, display: Display) -> None:
        self._base, self._display = base, display
        self._history = History(base)
        self._run: Run | None = None
        self._complained = False
        self.lease = Lease(base)
        self.hold = HoldFile(base)

    def open(self, reactor: Reactor) -> None:
        with self._storing():
            self.lease.take()
        with self._storing():
            recovery.clear_leftovers(self._base, reactor)
            recovery.mark_cut_off_runs(self._base, self._history)

    def close(self) -> None:
        with self._storing():
            self.lease.give_up()

    def begin(self, run: Run, prompt: str) -> None:
        self._run, self._complained = run, False
        run.owner = self.lease.owner
        with self._storing():
            self._history.save(run)
        cut = f"… ({len(prompt):,} characters)" if len(prompt) > _PROMPT_KEPT else ""
        self._keep(f"prompt: {prompt[:_PROMPT_KEPT]}{cut}")
        self._display.began(run)

    def end(self, run: Run, verdict: Verdict) -> None:
        run.conclude(verdict, time.time())
        with self._storing():
            self._history.save(run)
            recovery.prune(self._base, self._history, RETENTION_DAYS)
        with self._storing():
            if verdict.outcome is Outcome.LIMITED:
                self.hold.set(Hold(hold_end(verdict.resets_at, time.time()), verdict.reason))
            elif verdict.finished and run.tokens:
                self.hold.lift(older_than=run.started_at)
        self._run = None
        self._display.ended(run)

    def answer(self, text: str) -> None:
        """An answer that another is about to follow, in the same run."""
        self._keep(f"answer: {text}")
        self._display.answer(text)

    def note(self, text: str) -> None:
        self._keep(text)
        self._display.note(text)

    def trace(self, text: str) -> None:
        self._keep(text)
        self._display.trace(text)

    def activity(self, text: str, deadline: float | None = None) -> None:
        self._display.activity(text, deadline)

    def claim(self, transcript: str) -> None:
        with self._storing():
            self.lease.add(transcript)

    def release(self, transcript: str, path: Path | None) -> None:
        with self._storing():
            for each in [path] if path else map(Path, glob.glob(transcript)):
                Transcripts(self._base).put_away(each)
            self.lease.remove(transcript)

    def _keep(self, text: str) -> None:
        if self._run and self._run.id:
            with self._storing():
                self._history.add_line(self._run.id, text)

    @contextmanager
    def _storing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            if not self._complained:
                self._complained = True
                self._display.note(f"cannot write to {self._base} ({error}); going on without")
