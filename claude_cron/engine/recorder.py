"""Where everything about a run is told and kept. Trouble with the disk never ends a loop."""

import glob
import json
import os
import sqlite3
import time
from collections import deque
from collections.abc import Iterator, Set
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from claude_cron.claude.payer import account, has_own_payer
from claude_cron.engine import recovery
from claude_cron.engine.limits import USAGE
from claude_cron.model.errors import UserError
from claude_cron.model.job import Job
from claude_cron.model.outcome import Cause, Outcome, Verdict
from claude_cron.model.pace import hold_end
from claude_cron.model.redaction import Redactor
from claude_cron.model.run import Run
from claude_cron.model.target import Target, TargetKind
from claude_cron.notify import targets
from claude_cron.notify.launcher import SenderLauncher
from claude_cron.store.agenda import EVERY_JOB, GATED_AT, Agenda
from claude_cron.store.deliveries import Deliveries
from claude_cron.store.history import History
from claude_cron.store.holds import Hold, Holds
from claude_cron.store.inbox import Inbox
from claude_cron.store.lease import Lease
from claude_cron.system.reactor import Reactor
from claude_cron.views.display import Display

DELIVERY_TIMEOUT = 5
SIGN_IN_RETRY = 300  # signed out, an attempt reaches no server
_PROMPT_KEPT, _OUTPUT_KEPT = 20_000, 1_000_000


class Recorder:
    def __init__(self, base: Path, job: str, reactor: Reactor, display: Display) -> None:
        self.base, self.display = base, display
        self.history = History(base)
        self.redact = Redactor()
        self._output_kept = 0
        self._run: Run | None = None
        self._unsaved: deque[Run] = deque(maxlen=1000)  # until the disk has room again
        self._complained = False
        self.lease = Lease(base, job)
        self.agenda = Agenda(self.history)
        self.courier = SenderLauncher(base, self.history, reactor)
        self._reactor, self._deliveries = reactor, Deliveries(self.history)
        self._expects_delivery = False
        self.holds = Holds(base, account(os.environ))

    def open(self) -> None:
        with self._storing():
            self.lease.take()
        with self._storing():
            recovery.clear_leftovers(self.base, self._reactor)
            recovery.mark_cut_off_runs(self.base, self.history)
            self.courier.start_sender()

    def await_delivery(self) -> None:
        if self._expects_delivery:
            with self._storing():
                self.courier.await_first_attempts(DELIVERY_TIMEOUT)

    def close(self) -> None:
        with self._storing():
            self._save_ended()
        with self._storing():
            self.lease.give_up()

    def begin(self, run: Run, job: Job) -> None:
        self._run, self._complained, self._output_kept = run, False, 0
        run.owner = self.lease.owner
        with self._storing():
            self.history.save(run)
        self._keep(f"started by {run.trigger}")
        self.display.began(run)
        with self._storing():
            if run.id and (recipients := self._recipients(job)):
                self._deliveries.expect(run.id, recipients)
                for target in (each for each in recipients if each.kind is TargetKind.HEARTBEAT):
                    self._deliveries.add(run.id, run.job, "start", target, run.started_at)
                self.courier.start_sender()

    def skip(self, run: Run, verdict: Verdict, job: Job) -> None:
        """A gate has found nothing to do. That is a sign of life, too."""
        run.outcome, run.cause = verdict.outcome, verdict.cause
        run.reason = self.redact(verdict.reason)
        with self._storing():
            with self.agenda.transaction():
                record = self.agenda.pass_over(run, verdict.cause, run.reason)
                self.agenda.remember(job.name, GATED_AT, str(time.time()))
                is_first_unchanged = run.cause is Cause.UNCHANGED and record.repeats == 1
                if is_first_unchanged and (told := self._recipients(job)):
                    self._deliveries.expect(record.id or 0, told)  # it may be a recovery
                if job.heartbeat and run.cause is not Cause.BROKEN_GATE:
                    ping = Target(TargetKind.HEARTBEAT, job.heartbeat)
                    self._deliveries.add(record.id or 0, run.job, "result", ping, time.time())
                    self._expects_delivery = True
            self.courier.start_sender()
        self.trace(f"skipped: {run.reason}")

    def prompt(self, text: str) -> None:
        cut = f"… ({len(text):,} characters)" if len(text) > _PROMPT_KEPT else ""
        self._keep(self.redact(f"prompt: {text[:_PROMPT_KEPT]}{cut}"))

    def output(self, text: str, is_error: bool) -> None:
        """What a script has written, already redacted."""
        if (room := _OUTPUT_KEPT - self._output_kept) > 0:
            self._output_kept += len(text) + 100  # a row has its cost, however short
            cut = "\n… (the log keeps no more)" if self._output_kept >= _OUTPUT_KEPT else ""
            self._keep(f"{'stderr' if is_error else 'stdout'}: {text[:room].rstrip()}{cut}")
        self.display.output(text, is_error)

    def end(self, run: Run, verdict: Verdict, job: Job) -> None:
        run.conclude(verdict, now := time.time(), self.redact)
        run.halt_message = self.redact(run.halt_message)
        self._unsaved.append(run)
        with self._storing():
            if run.id and self._expects_delivery and run.will_be_retried(job):
                with self.agenda.transaction():
                    self.history.save(run)
                    self._deliveries.expect(run.id, [])
            self._save_ended()
            self.courier.start_sender()
            if run.trigger == "hand":  # another job may follow it
                Inbox(self.base).wake_daemon()
            if run.trigger in ("hand", "loop"):  # the daemon sees to it for its own runs
                recovery.prune(self.base, self.history)
        with self._storing():
            if job.shares_account or verdict.on_credits:
                self._update_hold(run, verdict, job, now)
        self._run = None
        self.display.ended(run)

    def answer(self, text: str) -> None:
        """An answer that another is about to follow, in the same run."""
        self._keep(f"answer: {(text := self.redact(text))}")
        self.display.answer(text)

    def answer_for_person(self, text: str) -> None:
        self.display.note(f"Claude answered you:\n{self.redact(text)}")

    def spent_so_far(self, cost: float) -> None:
        """A /loop's run can last for hours, and the daily caps have to see it meanwhile."""
        if self._run and cost != (self._run.cost_usd or 0):
            self._run.cost_usd = cost
            with self._storing():
                self.history.save(self._run)

    def note(self, text: str) -> None:
        self._keep(text := self.redact(text))
        self.display.note(text)

    def warn(self, text: str) -> None:
        """Put a warning on the current run's record. Between runs, it is only shown."""
        if self._run:
            self._run.warn(self.redact(text))
        else:
            self.note(text)

    def trace(self, text: str) -> None:
        self._keep(text := self.redact(text))
        self.display.trace(text)

    def activity(self, text: str, deadline: float | None = None) -> None:
        self.display.activity(text, deadline)

    def usage(self, windows: dict[str, tuple[float, float]]) -> None:
        self.remember(EVERY_JOB, USAGE, json.dumps(windows))

    def recall(self, job: str, key: str) -> str | None:
        with self._storing():
            return self.agenda.recall(job, key)
        return None

    def remember(self, job: str, key: str, value: str) -> None:
        with self._storing():
            self.agenda.remember(job, key, value)

    def claim(self, transcript: str) -> None:
        with self._storing():
            self.lease.add(transcript)

    def release(self, transcript: str, path: Path | None, sent: Set[int]) -> None:
        with self._storing():
            for each in [path] if path else map(Path, glob.glob(transcript)):
                recovery.put_away(self.base, each, sent, self.redact)
            self.lease.remove(transcript)

    def _save_ended(self) -> None:
        while self._unsaved:
            self.history.save(self._unsaved[0])
            self._unsaved.popleft()

    def _recipients(self, job: Job) -> list[Target]:
        try:
            recipients = targets.of_job(job, self.base)
        except UserError as error:
            self.note(f"nobody will be told of this run: {error}")
            recipients = targets.of_job(replace(job, notify=()), self.base)
        self._expects_delivery = bool(recipients)
        return recipients

    def _update_hold(self, run: Run, verdict: Verdict, job: Job, now: float) -> None:
        until = hold_end(verdict.resets_at, now)
        is_news = verdict.outcome in (Outcome.LIMITED, Outcome.AUTH) or self.holds.in_force()
        if is_news and not verdict.on_credits and has_own_payer(job, os.environ):
            return
        if verdict.on_credits:
            reason = "the plan's limit is reached, and only usage credits could pay for more"
            self.holds.set(Hold(until, reason, Outcome.LIMITED, credits=True), job)
        elif verdict.outcome is Outcome.LIMITED:
            self.holds.set(Hold(until, run.reason, run.outcome, model=verdict.limited_model), job)
        elif verdict.outcome is Outcome.AUTH and not self.holds.current(job):
            self.holds.set(Hold(now + SIGN_IN_RETRY, run.reason, run.outcome), job)
        elif verdict.finished and run.tokens:
            self.holds.lift(older_than=run.started_at, model=run.model or "")

    def _keep(self, text: str) -> None:
        if self._run and self._run.id:
            with self._storing():
                self.history.add_line(self._run.id, text)

    @contextmanager
    def _storing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            if not self._complained:
                self._complained = True
                self.display.note(f"cannot write to {self.base} ({error}); going on without")
