"""Stops the model in a TUI between two steps, before it spends credits or passes a cap."""

import time
from pathlib import Path
from time import monotonic

from claude_cron.claude.event_source import EventSource
from claude_cron.claude.hook_commands import Hooks
from claude_cron.claude.spending import overspent
from claude_cron.claude.step_gate import StepGate
from claude_cron.claude.transcript_state import TranscriptState
from claude_cron.claude.turn import Turn
from claude_cron.claude.usage_limits import reset_time
from claude_cron.model.job import Job
from claude_cron.system.reactor import Reactor

_LOOK_INTERVAL = 0.25  # without hooks, when nothing tells us of a step


class SpendingGuard:
    def __init__(
        self, job: Job, transcript: TranscriptState, reactor: Reactor, folder: Path, on_plan: bool
    ) -> None:
        self._job, self._transcript, self._on_plan = job, transcript, on_plan
        is_needed = (on_plan and not job.use_credits) or job.max_run_cost is not None
        self._gate = StepGate(reactor, folder) if is_needed else None
        self._looked_at = 0.0

    @property
    def is_step_waiting(self) -> bool:
        return bool(self._gate and self._gate.waiting_since)

    def hooks(self) -> Hooks:
        return self._gate.hooks() if self._gate else {}

    def must_end(self, source: EventSource, turn: Turn) -> bool:
        """True if the model is about to take a step that it may not. Otherwise release it."""
        facts, step_ended_at = self._transcript.facts, self._gate and self._gate.waiting_since
        if step_ended_at:
            if self._needs_reading(source) and not source.status_line.is_fresh(step_ended_at):
                return False
            goes_on = True
        elif not (self._gate or self._on_plan) or monotonic() - self._looked_at < _LOOK_INTERVAL:
            return False
        elif source.has_hooks:  # these go on without a tool call, so no step would wait
            goes_on = facts.stop_blocked is not None or turn.agents_are_running
        else:
            source.read_transcript()
            goes_on = facts.worked and not facts.complete
        if goes_on or not source.has_hooks:
            self.read_notice(source)
        if goes_on and overspent(self._job, self._transcript, time.time()):
            return True
        self.release_step(source)
        return False

    def release_step(self, source: EventSource) -> None:
        if self._gate and self._gate.waiting_since:
            source.status_line.step_begins()
            self._gate.release()

    def read_notice(self, source: EventSource) -> None:
        """Look for usage credits on the screen, which shows them first and needs no hooks."""
        self._looked_at, now = monotonic(), time.time()
        if notice := source.view.credits_notice:
            resets_at = reset_time(notice, now)  # which is cut to the minute
            self._transcript.note_credits(resets_at + 60 if resets_at else None, now)

    def close(self) -> None:
        if self._gate:
            self._gate.close()

    def _needs_reading(self, source: EventSource) -> bool:
        """Whether a step should wait for the status line, which takes a moment."""
        if source.status_line.is_absent:
            return False
        return self._job.max_run_cost is not None or source.status_line.may_be_nearly_full
