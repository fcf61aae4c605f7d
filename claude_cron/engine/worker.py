"""A process that does one job's queued runs: just one, unless its Claude lives on."""

import math
import os
import sys
import time
from collections import deque
from contextlib import closing, suppress
from pathlib import Path

from claude_cron.engine.limits import restraint
from claude_cron.engine.recorder import Recorder
from claude_cron.engine.runner import Runner
from claude_cron.engine.worker_state import WorkerState
from claude_cron.model.errors import UserError
from claude_cron.model.job import Job
from claude_cron.model.outcome import Cause, Outcome, Verdict
from claude_cron.model.pace import Tally, hold_end, retry_wait
from claude_cron.model.run import Run
from claude_cron.store.job_files import JobFiles
from claude_cron.system.locks import Lock
from claude_cron.system.reactor import LONGEST_SLEEP, Reactor, Stop, StopSource
from claude_cron.views.display import Logged

SAVE_TIME = 1  # for an editor to finish writing the file
_CHANNEL = 0


class Worker:
    def __init__(self, base: Path, name: str) -> None:
        self._base, self._name = base, name
        self._reactor = Reactor()
        self._recorder = Recorder(
            base, name, self._reactor, Logged(self._reactor, name, self._turn_begins)
        )
        self._agenda = self._recorder.agenda
        self._runner: Runner | None = None
        self._assigned: deque[int] = deque()
        self._doing = WorkerState.RUNNING
        self._retired = False
        self._reactor.on_readable(_CHANNEL, self._listen)

    def serve(self) -> None:
        with closing(self._recorder.display), closing(self._recorder), suppress(Stop):
            self._recorder.lease.take()
            try:
                while (run_id := self._next_run()) is not None:
                    if (run := self._attend(run_id)) and run.trigger == "request":
                        self._retry_without_daemon(run)
                    if not (self._runner and self._runner.driver.lives_on):
                        break
                    self._tell(WorkerState.RUNNING if self._assigned else WorkerState.FREE)
            finally:
                if self._runner:
                    self._runner.close()

    def time_left(self, run: Run, cost: float) -> float:
        assert self._runner
        job, state = self._runner.job, self._agenda.state(self._name)
        spent = state and job.max_cost and state.cost + cost >= job.max_cost
        if restraint(job, self._recorder.holds.current(job), self._agenda, time.time(), cost):
            self._runner.driver.hold()
            return 0
        if spent or self._is_called_away():
            return 0
        self._tell(WorkerState.WAITING)
        return state.time_left(job, time.time()) if state else math.inf

    def is_last_chance(self) -> bool:
        state = self._agenda.state(self._name)
        return bool(state and self._runner and state.failures + 1 == self._runner.job.max_failures)

    def _next_run(self) -> int | None:
        driver = self._runner and self._runner.driver
        if not driver:
            self._reactor.wait(self._is_called_away, math.inf)
        while driver and not self._retired:
            # Claude Code may be about to take up, by itself, the work that the run is for.
            left = driver.not_before - time.time() if self._assigned else LONGEST_SLEEP
            if left <= 0:
                break
            if not self._assigned and self._why_halted():
                return None
            if driver.idle(min(left, LONGEST_SLEEP)):
                self._tell(WorkerState.RUNNING)
                self._assigned.extend(run.id or 0 for run in self._agenda.queued(self._name)[:1])
                if not self._assigned:
                    driver.hang_up()
                    return None
                break
        self._doing = WorkerState.RUNNING
        return self._assigned.popleft() if self._assigned else None

    def _retry_without_daemon(self, run: Run | None) -> None:
        while run and self._runner and run.will_be_retried(self._runner.job):
            retry = next((r for r in self._agenda.queued(self._name) if r.attempt > 1), None)
            if not retry or Lock.of_daemon(self._base).holder():
                return
            self._reactor.wait(bool, retry.started_at - time.time())
            run = self._attend(retry.id or 0)

    def _attend(self, run_id: int) -> Run | None:
        """None if the run has been taken or dropped already."""
        if not (run := self._agenda.claim(run_id, self._recorder.lease.owner)):
            return None
        lock = Lock.of_job(self._base, self._name)
        if not lock.acquire():
            self._agenda.pass_over(run, Cause.OVERLAP, "the run before was still going")
            return run
        try:
            self._try(run)
        except Stop as stop:
            if run.outcome is Outcome.RUNNING:
                self._agenda.pass_over(run, Cause.CANCELLED, f"stopped by {stop}")
            raise
        finally:
            lock.release()
        return run

    def _try(self, run: Run) -> None:
        try:
            job = self._runner.job if self._runner else self._read_job()
        except UserError as error:
            if not JobFiles(self._base).read(self._name):
                self._agenda.pass_over(run, Cause.CANCELLED, "the job was removed")
                return
            self._recorder.note(f"missed: {error}")
            self._agenda.pass_over(run, Cause.BROKEN_FILE, f"its file is broken: {error}")
            return
        state = self._agenda.state(job.name)
        if run.trigger != "hand" and state and (why := state.why_halted(job, time.time())):
            self._agenda.pass_over(run, Cause.PAUSED, f"paused: {why}")
            return
        run.number = state.runs + 1 if state else 1
        try:
            runner = self._runner = self._runner or Runner(
                job, self._reactor, self._recorder, self._interrupts
            )
        except UserError as error:
            run.started_at, verdict = time.time(), Verdict(Cause.SETUP, str(error))
            self._recorder.begin(run, job)
            self._recorder.end(run, verdict, job)
            self._take_stock(job, run, verdict, goal_met=False)
            return
        verdict = runner.perform(run, self, gated=run.trigger != "hand")
        if verdict.outcome is not Outcome.SKIPPED:
            self._take_stock(job, run, verdict, runner.is_goal_met())
        elif verdict.cause is Cause.UNCHANGED:
            self._agenda.forget_failures(job.name)

    def _why_halted(self) -> str:
        state = self._agenda.state(self._name)
        return state.why_halted(self._runner.job, time.time()) if state and self._runner else ""

    def _read_job(self) -> Job:
        files = JobFiles(self._base)
        self._reactor.wait(lambda: (file := files.read(self._name)) and file.job, SAVE_TIME, 0.2)
        return files.get(self._name).valid()

    def _take_stock(self, job: Job, run: Run, verdict: Verdict, goal_met: bool) -> None:
        """Count the run against the job's limits, and queue another if its work is not done."""
        has_hold = job.shares_account or verdict.on_credits
        held = has_hold and verdict.outcome in (Outcome.LIMITED, Outcome.AUTH)
        retry = run.will_be_retried(job)
        with self._agenda.transaction():
            if not (state := self._agenda.state(job.name)):  # no daemon has seen the job
                if retry:
                    self._queue_again(job, run, verdict, retry)
                return
            tally = Tally(job, state.runs, state.failures, state.cost)
            if held or retry:
                tally.cost += run.cost_usd or 0
            else:
                tally.add(verdict, run)
            state.runs, state.failures, state.cost = tally.runs, tally.failures, tally.cost
            why = "`stop_when` succeeded" if goal_met else tally.reason_to_stop()
            why = why or self._why_halted()
            state.halted = self._recorder.redact(why)
            self._agenda.store(state)
            lost_loop = self._runner and self._runner.driver.lost_loop and not self._retired
            if retry or (not why and (held or lost_loop)):  # a retry that is dropped is told of
                self._queue_again(job, run, verdict, retry)
        if why:
            self._recorder.note(f"paused: {why}; `claude-cron unpause {job.name}` resumes it")
            raise Stop(StopSource.HALT)

    def _queue_again(self, job: Job, run: Run, verdict: Verdict, retry: bool) -> None:
        start = (now := time.time()) + retry_wait(job, run.attempt)
        if verdict.outcome is Outcome.LIMITED:
            start = hold_end(verdict.resets_at, now)
            if run.event and self._recorder.holds.current(job):
                # The hold has it wait. Its half-done work then goes on before any later event's.
                start = min(each.started_at for each in [run, *self._agenda.queued(job.name)]) - 1
        again = Run.of(job, "retry", start, due_at=run.due_at, event=run.event)
        if not run.event:  # then a run that is waiting anyway will do
            again = next(iter(self._agenda.queued(job.name)), again)
        again.attempt = run.attempt + retry
        self._agenda.enqueue(again)

    def _is_called_away(self) -> bool:
        return self._retired or bool(self._assigned)

    def _interrupts(self) -> bool:
        expecting = self._runner and self._runner.driver.not_before > time.time()
        return self._retired or (bool(self._assigned) and not expecting)

    def _listen(self) -> None:
        data = self._reactor.read(_CHANNEL)
        self._retired = data is None  # the daemon is gone, or the job has changed
        self._assigned.extend(map(int, (data or b"").split()))

    def _turn_begins(self) -> None:
        if self._doing is WorkerState.WAITING and not self._assigned:
            self._tell(WorkerState.FIRING)

    def _tell(self, doing: WorkerState) -> None:
        if doing is not self._doing:
            self._doing = doing
            with suppress(OSError):
                os.write(_CHANNEL, bytes([doing]))


if __name__ == "__main__":
    Worker(Path(sys.argv[1]), sys.argv[2]).serve()
