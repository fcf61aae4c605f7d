"""The source for `restart`, `clear` and `compact`: a timer, and requests from other commands."""

import math
import signal
import time

from claude_cron.claude.driver import Release
from claude_cron.engine.limits import LimitReader
from claude_cron.engine.process import WorkerProcess
from claude_cron.engine.runner import Runner
from claude_cron.engine.sources.local import LocalSource
from claude_cron.model import decisions as d
from claude_cron.model import policy
from claude_cron.model.errors import UserError
from claude_cron.model.job import Job
from claude_cron.model.loop import LOOP_HAS_ENDED
from claude_cron.model.outcome import Cause
from claude_cron.model.run import Run
from claude_cron.model.state import EndCause, Halt
from claude_cron.model.text import count
from claude_cron.store.base import ALL_PAUSED
from claude_cron.store.prompt_file import read_prompt
from claude_cron.system.clock import ClockWatch, Stopwatch, refresh_zone
from claude_cron.system.reactor import LONGEST_SLEEP, Stop, StopSource

_END_CAUSES = {
    StopSource.COMMAND: EndCause.USER,
    StopSource.SIGTERM: EndCause.SIGNAL,
    StopSource.SIGHUP: EndCause.SIGNAL,
}


class LoopSource(LocalSource):
    follows_inner_loop = True

    def __init__(self, job: Job, process: WorkerProcess, prompt_file: str) -> None:
        super().__init__(job, process)
        self._prompt_file, self._owner = prompt_file, process.lease.owner
        self._has_requests = self._is_paused = self._stops_after_run = False
        self._why_paused = ""
        self._published: tuple[float | None, str] | None = None
        self._current_run: Stopwatch | None = None
        self._clock, self._excused_until = ClockWatch(), 0.0
        self.missed = 0  # ticks
        process.reactor.on_signal(signal.SIGUSR2, self._hear_of_requests)

    def next_run(self, runner: Runner) -> Run | None:
        self.tell(d.WorkerFreed() if self._state.is_loaded else d.Loaded())
        if self._current_run:
            self._excused_until, self._current_run = self._current_run.now_without_sleep, None
        while not self._state.halt:
            self._process.rejoin_history(self._job)
            self._read_requests()
            if self._stops_after_run:
                self.tell(
                    d.Interrupted(Halt(EndCause.USER, "stopped by `claude-cron stop --after-run`"))
                )
            elif run := self._start_or_wait(runner):
                is_timed = self._job.every and not self._job.from_end  # or else its end decides
                self._publish(policy.next_due(self._job, self._state) if is_timed else None)
                self._read_prompt_file(runner, run)
                self._current_run = Stopwatch()
                return run
        return None

    def interrupt(self, stop: Stop) -> None:
        cause = _END_CAUSES.get(stop.source, EndCause.TERMINAL)
        self.tell(d.Interrupted(Halt(cause, f"stopped by {stop}")))

    def time_for_inner_loop(self) -> float:
        self._read_requests()
        self._tick(d.Activity.LOOPING)
        if self._state.queue or self._why_paused or self._stops_after_run:
            return 0
        if self._job.every == 0:
            self._process.display.activity("the loop is running")
            return math.inf
        due = self._job.next_start(self._state.seen, self._state.anchor) or math.inf
        self._publish(policy.next_due(self._job, self._state))
        self._process.display.waiting("the loop is running; next reset in", due)
        return max(due - time.time(), 0.001)

    def should_wake(self) -> bool:
        return self._has_requests

    def _carry_out(self, action: d.Action, now: float) -> None:
        if isinstance(action, d.Announce):
            with self._store.transaction():  # or else a kill could give the loop a second ending
                super()._carry_out(action, now)
                self._store.loops.mark_over(self._owner)
                self._store.queue.drop_all(self._job.key, Cause.CANCELLED, LOOP_HAS_ENDED)
        else:
            super()._carry_out(action, now)

    def _tick(self, activity: d.Activity) -> None:
        refresh_zone()
        if self._clock.set_back_by(time.time()):
            self.tell(d.ClockSetBack())
        run = self._current_run
        excused_until = run.now_without_sleep if run else self._excused_until
        decision = self.tell(d.Tick(activity, self._why_paused, excused_until=excused_until))
        if decision.missed:
            self.missed += decision.missed
            why = next(each.reason for each in decision.actions if isinstance(each, d.Skip))
            self._process.recorder.note(f"missed {count(decision.missed, 'run')}: {why}")
            with self._process.recorder.storing():
                self._process.sender.start()

    def _start_or_wait(self, runner: Runner) -> Run | None:
        """Returns the run that is to start, or else passes time until that may have changed."""
        job, now = self._job, time.time()
        self._tick(d.Activity.IDLE)
        actions = []
        if self._state.queue:
            readings = LimitReader(self._store, now).read(job)
            actions = self.tell(d.Dispatch(readings, self._why_paused)).actions
        if self._state.halt:
            return None
        start = next((action.run for action in actions if isinstance(action, d.Start)), None)
        continues_by = runner.driver.status.continues_by
        if start and (now >= continues_by or policy.is_forced(job, start)):
            return start

        wait = next((action for action in actions if isinstance(action, d.Wait)), None)
        self._excused_until = wait.until if wait and wait.delay else 0
        if start:
            self._excused_until = continues_by
            wake_at = self._show_wait("Claude Code is to go on by itself within", continues_by)
        elif self._why_paused:
            runner.driver.release(Release.PROCESS)
            self._process.display.activity("paused")
            self._publish(None)
            wake_at = policy.next_tick(job, self._state)
        elif wait and wait.delay:
            runner.driver.suspend_inner_loop()
            label = f"{wait.delay.label}: holding for" if wait.delay.label else "next run in"
            wake_at = self._show_wait(label, wait.until, wait.delay.reason)
        else:
            due = min(wait.until if wait else math.inf, policy.next_due(job, self._state))
            wake_at = min(self._show_wait("next run in", due), policy.next_tick(job, self._state))
        if runner.driver.idle(min(wake_at - now, LONGEST_SLEEP), self.should_wake):
            if self._state.queue:
                return self._state.queue[0]
            runner.driver.release(Release.PROCESS)
        return None

    def _show_wait(self, text: str, until: float, reason: str = "") -> float:
        if until < math.inf:
            self._process.display.waiting(text, until)
        self._publish(until, reason)
        return until

    def _publish(self, next_at: float | None, waits_for: str = "") -> None:
        """Say when the next run comes, for `status`."""
        news = None if next_at == math.inf else next_at, waits_for
        if news != self._published:
            with self._process.recorder.storing():
                self._store.loops.note_next_run(self._owner, *news)
                self._published = news

    def _hear_of_requests(self) -> None:
        self._has_requests = True

    def _read_requests(self) -> None:
        if self._has_requests:
            self._has_requests = False
            with self._process.recorder.storing():
                self._read_own_row()
        why = "`claude-cron pause`" if self._is_paused else ""
        if (self._store.base / ALL_PAUSED).exists():
            why = "`claude-cron pause --all`"
        before, self._why_paused = self._why_paused, why
        if why and why != before:
            self._process.recorder.note(f"paused by {why}")
        elif before and not why:
            self._process.recorder.note("unpaused")
            self.tell(d.Unpaused())

    def _read_own_row(self) -> None:
        if record := self._store.loops.get(self._owner):
            self._is_paused, self._stops_after_run = record.is_paused, record.stops_after_run
        own = [run for run in self._state.queue if run.id is None]
        by_hand = self._store.queue.waiting(self._job.key)
        self._state = self._state._replace(queue=(*by_hand, *own))

    def _read_prompt_file(self, runner: Runner, run: Run) -> None:
        try:
            if self._prompt_file:
                runner.change_prompt(read_prompt(self._prompt_file))
        except UserError as error:
            run.warn(f"{error}; this run has the text from before")
