"""Runs, one after another, until there is a reason to stop."""

import math
import time

from claude_cron.engine.limits import Restraint, restraint
from claude_cron.engine.recorder import Recorder
from claude_cron.engine.runner import Runner
from claude_cron.model.outcome import Cause, Outcome, Verdict
from claude_cron.model.pace import Tally, Timer, back_off, hold_end
from claude_cron.model.run import Run
from claude_cron.model.text import count
from claude_cron.model.times import parse_moment
from claude_cron.system.reactor import LONGEST_SLEEP, Stop
from claude_cron.views.style import spending


class Loop:
    def __init__(self, runner: Runner, recorder: Recorder, interval: float) -> None:
        self._runner, self._recorder, self._job = runner, recorder, runner.job
        self._driver, self._display = runner.driver, recorder.display
        now = time.time()
        self._timer = Timer(now, interval, self._job.from_end)
        self._until = parse_moment(self._job.until, now) if self._job.until else math.inf
        self._tally = Tally(self._job)
        self._tick: float | None = None  # the next one, if the current run has waited for it

    def run(self) -> int:
        """Returns the exit status."""
        tally, status = self._tally, None
        try:
            why = self._repeat()
        except Stop as stop:
            why, status = f"stopped by {stop}", 0
        self._runner.close()
        outcomes = ", ".join(f"{n} {outcome}" for outcome, n in tally.outcomes.items())
        runs = count(tally.runs, "run") + (f" ({outcomes})" if outcomes else "")
        self._recorder.note(f"{runs} · {spending(tally.tokens, tally.cost)} · {why}")
        return tally.last.outcome.exit_status if tally.last and status is None else 0

    def time_left(self, run: Run, cost: float) -> float:
        self._tick = self._tick or self._timer.next_tick(run.started_at, time.time())
        if self._tally.is_spent(cost) or self._restraint(cost):
            return 0
        self._display.waiting("the loop is running; next reset in", self._tick)
        return min(self._tick, self._until) - time.time()

    def is_last_chance(self) -> bool:
        return self._tally.failures + 1 == self._job.max_failures

    def _restraint(self, cost: float = 0) -> Restraint | None:
        recorder = self._recorder
        return restraint(
            self._job, recorder.holds.current(self._job), recorder.agenda, time.time(), cost
        )

    def _repeat(self) -> str:
        """Returns why it stopped."""
        due = self._timer.origin
        while self._wait_until(due):
            self._tick, started = None, time.time()
            verdict = self._run_once()
            if why := self._tally.needs_a_person() or self._tally.reason_to_stop():
                return why
            if self._runner.is_goal_met():
                return "--stop-when succeeded"
            now = time.time()
            earliest = now + back_off(self._tally.setbacks)
            if verdict.outcome is Outcome.LIMITED:
                due = hold_end(verdict.resets_at, now)
            elif self._driver.lost_loop and verdict.outcome is not Outcome.SKIPPED:
                due = earliest
            else:
                due = max(self._tick or self._timer.next_tick(started, now), earliest)
        return "--until is reached"

    def _run_once(self) -> Verdict:
        run = Run.of(self._job, "loop", time.time(), number=self._tally.runs + 1)
        try:
            verdict = self._runner.perform(run, self)
        except Stop as stop:
            self._tally.add(Verdict(run.cause or stop.cause, run.reason), run)
            raise
        if verdict.outcome is not Outcome.SKIPPED:
            self._tally.add(verdict, run)
        elif verdict.cause is Cause.UNCHANGED:
            self._tally.failures = self._tally.setbacks = 0
        return verdict

    def _wait_until(self, due: float) -> bool:
        """False if the next run would start too late."""
        while True:
            held, now = self._restraint(), time.time()
            start = max(due, held.until if held else 0)
            if max(start, now) > self._until:
                return False
            if now >= max(start, self._driver.not_before):
                return True
            if held:
                self._driver.hold()
            what = f"{held.what}: holding for" if held else "next run in"
            if now >= start:
                what, start = "Claude Code is to go on by itself within", self._driver.not_before
            self._display.waiting(what, start)
            if self._driver.idle(min(start - now, LONGEST_SLEEP)):
                return True
