"""Decides, step by step, whether the model in one TUI process may go on."""

import time
from pathlib import Path
from time import monotonic

from claude_cron.claude.account import Account
from claude_cron.claude.limits import reset_time
from claude_cron.claude.settings import Hooks
from claude_cron.claude.signals import Signals
from claude_cron.claude.spending import overspent
from claude_cron.claude.step_gate import StepGate
from claude_cron.claude.turn import Turn
from claude_cron.core.job import Job
from claude_cron.terminal.reactor import Reactor

_LOOK_INTERVAL = 0.25  # without hooks, when nothing tells us of a step


class Budget:
    def __init__(
        self, job: Job, account: Account, reactor: Reactor, folder: Path, on_plan: bool
    ) -> None:
        self._job, self._account, self._on_plan = job, account, on_plan
        is_needed = (on_plan and not job.use_credits) or job.max_run_cost is not None
        self._gate = StepGate(reactor, folder) if is_needed else None
        self._looked_at = 0.0

    @property
    def is_step_waiting(self) -> bool:
        return bool(self._gate and self._gate.waiting_since)

    def hooks(self) -> Hooks:
        return self._gate.hooks() if self._gate else {}

    def must_end(self, signals: Signals, turn: Turn) -> bool:
        """True if the model is about to take a step that it may not. Otherwise this lets it on."""
        notes, step_ended_at = self._account.notes, self._gate and self._gate.waiting_since
        if step_ended_at:
            if self._needs_reading(signals) and not signals.meter.is_fresh(step_ended_at):
                return False
            goes_on = True
        elif not (self._gate or self._on_plan) or monotonic() - self._looked_at < _LOOK_INTERVAL:
            return False
        elif signals.has_hooks:  # these go on without a tool call, so no step would wait
            goes_on = notes.stop_blocked is not None or turn.agents_are_running
        else:
            signals.read_transcript()
            goes_on = notes.worked and not notes.complete
        if goes_on or not signals.has_hooks:
            self.read_notice(signals)
        if goes_on and overspent(self._job, self._account, time.time()):
            return True
        self.let_on(signals)
        return False

    def let_on(self, signals: Signals) -> None:
        if self._gate and self._gate.waiting_since:
            signals.meter.step_begins()
            self._gate.release()

    def read_notice(self, signals: Signals) -> None:
        """The screen tells of usage credits before the status line does, and also without hooks."""
        self._looked_at, now = monotonic(), time.time()
        if notice := signals.view.credits_notice:
            resets_at = reset_time(notice, now)  # which is cut to the minute
            self._account.note_credits(resets_at + 60 if resets_at else None, now)

    def close(self) -> None:
        if self._gate:
            self._gate.close()

    def _needs_reading(self, signals: Signals) -> bool:
        """The status line takes a moment, so a step waits for it only where it may matter."""
        if signals.meter.is_absent:
            return False
        return self._job.max_run_cost is not None or signals.meter.may_be_nearly_full
