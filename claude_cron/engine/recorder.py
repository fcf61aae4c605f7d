"""Shows and stores all that is said about a run, redacted. Trouble with the disk ends no run."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from claude_cron.engine.display import Display
from claude_cron.model.errors import UserError
from claude_cron.model.job import Job
from claude_cron.model.limits import PlanUsage
from claude_cron.model.outcome import Cause, Outcome, Verdict
from claude_cron.model.redaction import Redactor
from claude_cron.model.run import Run
from claude_cron.model.target import NotifyEvent, Target, TargetKind
from claude_cron.notify import targets
from claude_cron.notify.launcher import SenderLauncher
from claude_cron.store.database import STORAGE_ERRORS
from claude_cron.store.run_log import LineKind
from claude_cron.store.store import Store

if TYPE_CHECKING:
    from claude_cron.model.work import Work

_PROMPT_KEPT, _OUTPUT_KEPT = 20_000, 1_000_000


class Recorder:
    def __init__(self, store: Store, display: Display, sender: SenderLauncher) -> None:
        self._store, self._display, self._sender = store, display, sender
        self.redact = Redactor()
        self._hidden: set[str] = set()
        self._run: Run | None = None
        self._output_kept = 0
        self._unsaved: deque[Run] = deque(maxlen=1000)  # until the disk has room again
        self._has_complained = False

    @contextmanager
    def storing(self) -> Iterator[None]:
        """Go on if the block cannot write, and say so once for each run."""
        try:
            yield
        except STORAGE_ERRORS as error:
            problem = str(error)
            if self._store.db.set_aside_if_damaged(error):
                problem = f"it is damaged, and was moved to {self._store.db.damaged_folder}"
            if not self._has_complained:
                self._has_complained = True
                self._display.note(
                    f"cannot write to {self._store.base} ({problem}); going on without"
                )

    def hide(self, secrets: Iterable[str]) -> None:
        """Earlier values stay hidden too: a conversation can outlast a change of secret."""
        if new := set(secrets) - self._hidden:
            self._hidden |= new
            self.redact = Redactor(self._hidden)

    @property
    def secrets(self) -> set[str]:
        return self._hidden

    def begin(self, run: Run, job: Job) -> None:
        """Open the run's record, unless that has been done."""
        if run is self._run:
            return
        self._run, self._has_complained, self._output_kept = run, False, 0
        run.outcome, run.started_at = Outcome.RUNNING, time.time()
        with self.storing():
            self._store.history.save(run)
        self._log(f"started by {run.trigger}")
        self._display.began(run)
        with self.storing():
            if run.id and (recipients := self.recipients(job)):
                self._store.deliveries.expect(run.id, recipients)
                for target in recipients:
                    if target.kind is TargetKind.HEARTBEAT:
                        self._store.deliveries.add(run, NotifyEvent.START, target, run.started_at)
                self._sender.start()

    def end(self, run: Run, will_be_retried: bool) -> None:
        """Store a run that has its outcome."""
        self._unsaved.append(run)
        with self.storing():
            if run.id and will_be_retried:  # only the last try is news
                with self._store.transaction():
                    self._store.history.save(run)
                    self._store.deliveries.expect(run.id, [])
            self.save_ended()
            self._sender.start()
        self._run = None
        self._display.ended(run)

    def skip(self, run: Run, verdict: Verdict, job: Job) -> None:
        """A gate has found nothing to do. That is a sign of life, too."""
        store, now = self._store, time.time()
        run.outcome, run.cause = verdict.outcome, verdict.cause
        run.reason = self.redact(verdict.reason)
        with self.storing():
            with store.transaction():
                if run is self._run and run.id:  # it had begun before it found that out
                    store.deliveries.expect(run.id, [])
                record = store.queue.skip(run, verdict.cause, run.reason)
                store.trigger_marks.note_gated(job.key, now)
                may_be_recovery = run.cause is Cause.UNCHANGED and record.repeats == 1
                if may_be_recovery and (recipients := self.recipients(job)):
                    store.deliveries.expect(record.id or 0, recipients)
                if job.heartbeat and run.cause is not Cause.BROKEN_GATE:
                    ping = Target(TargetKind.HEARTBEAT, job.heartbeat)
                    store.deliveries.add(record, NotifyEvent.RESULT, ping, now)
            self._sender.start()
        self._run = None
        self.trace(f"skipped: {run.reason}")

    def record_again(self, run: Run | None, job: Job) -> None:
        """The history is a new one, in which our runs have no rows yet."""
        for each in filter(None, [*self._unsaved, run]):
            each.id = None
        if run and run is self._run:
            self._store.history.save(run)
            self._store.deliveries.expect(run.id or 0, self.recipients(job))

    def save_ended(self) -> None:
        while self._unsaved:
            self._store.history.save(self._unsaved[0])
            self._unsaved.popleft()

    def recipients(self, job: Job) -> list[Target]:
        try:
            return targets.of_job(job, self._store.base)
        except UserError as error:
            self.note(f"nobody will be told of this run: {error}")
            return targets.of_job(replace(job, notify=()), self._store.base)

    def work(self, work: Work, patch: str) -> None:
        work.summary, work.reason = self.redact(work.summary), self.redact(work.reason)
        work.flags = list(map(self.redact, work.flags))
        with self.storing():
            self._store.work.save(work, self.redact.only_if_found(patch))

    def prompt(self, text: str) -> None:
        cut = f"… ({len(text):,} characters)" if len(text) > _PROMPT_KEPT else ""
        self._log(self.redact(text[:_PROMPT_KEPT] + cut), LineKind.PROMPT)

    def output(self, text: str, is_error: bool) -> None:
        """What a script has written, already redacted."""
        if (room := _OUTPUT_KEPT - self._output_kept) > 0:
            self._output_kept += len(text) + 100  # a row has its cost, however short
            cut = "\n… (the log keeps no more)" if self._output_kept >= _OUTPUT_KEPT else ""
            self._log(text[:room].rstrip() + cut, LineKind.STDERR if is_error else LineKind.STDOUT)
        self._display.output(text, is_error)

    def answer(self, text: str) -> None:
        """An answer that another is about to follow, in the same run."""
        self._log(text := self.redact(text), LineKind.ANSWER)
        self._display.answer(text)

    def answer_for_person(self, text: str) -> None:
        self._display.note(f"Claude answered you:\n{self.redact(text)}")

    def spent_so_far(self, cost: float) -> None:
        """A /loop's run can last for hours, and the daily caps have to see it meanwhile."""
        if self._run and cost != (self._run.cost_usd or 0):
            self._run.cost_usd = cost
            with self.storing():
                self._store.history.save(self._run)

    def note(self, text: str) -> None:
        self._log(text := self.redact(text))
        self._display.note(text)

    def warn(self, text: str) -> None:
        """Put a warning on the current run's record. Between runs, it is only shown."""
        if self._run:
            self._run.warn(self.redact(text))
        else:
            self.note(text)

    def trace(self, text: str) -> None:
        self._log(text := self.redact(text))
        self._display.trace(text)

    def activity(self, text: str, deadline: float | None = None) -> None:
        self._display.activity(text, deadline)

    def usage(self, windows: PlanUsage) -> None:
        with self.storing():
            self._store.plan_usage.save(windows)

    def _log(self, text: str, kind: LineKind = LineKind.NOTE) -> None:
        if self._run and self._run.id:
            with self.storing():
                self._store.log.add(self._run.id, text, kind)
