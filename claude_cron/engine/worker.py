"""The worker, which does one job's runs, one after another, for as long as its source has any.

A loop, `run`, `exec`, the daemon and MCP all use it. They differ only in their source.
"""

import errno
import time
from collections import Counter
from dataclasses import dataclass, field

from claude_cron.claude.driver import Release
from claude_cron.engine.fires import InnerLoopFollower
from claude_cron.engine.limits import LimitReader
from claude_cron.engine.process import WorkerProcess
from claude_cron.engine.runner import RunContext, Runner
from claude_cron.engine.sources.source import RunSource
from claude_cron.model import decisions as d
from claude_cron.model import policy
from claude_cron.model.errors import BrokenCheckError, ProbeError, UnsavedError, UserError
from claude_cron.model.outcome import Cause, Outcome, Verdict
from claude_cron.model.run import Run
from claude_cron.model.state import EndCause
from claude_cron.model.times import format_duration
from claude_cron.store.database import STORAGE_ERRORS
from claude_cron.system.clock import Stopwatch, refresh_zone
from claude_cron.system.reactor import Stop

SLEEP_WORTH_TELLING = 60
_CAUSES: dict[type, Cause] = {
    ProbeError: Cause.PROBE,
    BrokenCheckError: Cause.BROKEN_CHECK,
    UnsavedError: Cause.UNSAVED,
}


@dataclass
class WorkerTotals:
    """What a worker's runs add up to."""

    outcomes: Counter[Outcome] = field(default_factory=Counter)
    tokens: int = 0
    cost: float = 0
    has_work: bool = False  # to review
    last: Run | None = None

    def add(self, run: Run) -> None:
        self.outcomes[run.outcome] += 1
        self.tokens += run.tokens
        self.cost += run.cost_usd or 0
        self.has_work |= bool(run.work)
        self.last = run


class Worker:
    def __init__(self, source: RunSource, runner: Runner, process: WorkerProcess) -> None:
        self._source, self._runner, self._process = source, runner, process
        self._recorder, self._totals = process.recorder, WorkerTotals()
        self._stopwatch = Stopwatch()  # of the current run

    def serve(self) -> WorkerTotals:
        try:
            while run := self._source.next_run(self._runner):
                try:
                    with self._runner.following_processes():
                        self._do_run(run)
                finally:
                    self._runner.leave()
        except Stop as stop:
            self._source.interrupt(stop)
        return self._totals

    def _do_run(self, run: Run) -> None:
        """Do the run, or skip it, and record that. Stop passes through, once that is done."""
        source, runner = self._source, self._runner
        self._stopwatch = Stopwatch()
        refresh_zone()
        claim = source.tell(d.Claimed(run))
        if not claim.has(d.Start):
            return
        run.number, run.owner = claim.state.runs + 1, self._process.lease.owner
        run.workdir = runner.job.workdir
        context = RunContext(run, run.workdir)
        try:
            skip = runner.prepare(context, is_gated=not policy.is_forced(runner.job, run))
            if not skip and claim.has(d.CheckGoal) and runner.check_goal(context):
                source.tell(d.GoalMet(unstarted=run))
                return
            verdict = skip or self._perform(context)
        except (UserError, *STORAGE_ERRORS) as error:
            verdict = Verdict(_cause_of(error), str(error))
        except Stop as stop:
            event = self._record(run, self._cut_short(context, stop))
            source.interrupt(stop)
            source.tell(event._replace(lost_inner_loop=False))
            raise
        decision = source.tell(self._record(run, verdict))
        if context.is_goal_met or (decision.has(d.CheckGoal) and self._check_goal(context)):
            source.tell(d.GoalMet())

    def _perform(self, context: RunContext) -> Verdict:
        runner = self._runner
        self._recorder.begin(context.run, runner.job)
        verdict = runner.enter(context) or runner.drive(context)
        if not (verdict.finished and runner.driver.status.looping):
            return runner.verify(context, verdict)
        if self._source.follows_inner_loop:
            return InnerLoopFollower(self._source, runner, self._process).follow(context, verdict)
        self._recorder.warn("its /loop ends with this run")
        runner.driver.release(Release.INNER_LOOP)
        verdict = runner.verify(context, verdict)
        runner.driver.release(Release.INNER_LOOP)  # an attempt at a fix may have brought it back
        return verdict

    def _check_goal(self, context: RunContext) -> bool:
        try:
            return context.run.cause is not Cause.SETUP and self._runner.check_goal(context)
        except (UserError, OSError) as error:
            self._recorder.note(f"{self._runner.job.spell('stop_when')} cannot run: {error}")
            return False

    def _cut_short(self, context: RunContext, stop: Stop) -> Verdict:
        """A stop between two fires of a /loop has spoilt nothing, unless a check is still due."""
        runner = self._runner
        is_due = runner.has_unjudged_work if runner.job.judges_each_turn else runner.job.verify
        is_complete = not (runner.driver.status.mid_turn or is_due)
        runner.driver.release(Release.PROCESS)
        if is_complete and context.verdict:
            return context.verdict
        return Verdict(stop.cause, f"stopped by {stop}")

    def _record(self, run: Run, verdict: Verdict) -> d.RunEnded:
        """Returns the event that the policy has to be told."""
        runner, job, now = self._runner, self._runner.job, time.time()
        if verdict.outcome is Outcome.SKIPPED:
            runner.driver.suspend_inner_loop()
            runner.sweep()
            self._process.rejoin_history(job, run)
            self._recorder.skip(run, verdict, job)
            return d.RunEnded(run, verdict, progress=runner.progress)

        self._recorder.begin(run, job)  # in case it has failed before its start
        if (slept := self._stopwatch.slept) > SLEEP_WORTH_TELLING:
            run.warn(f"the machine was asleep for {format_duration(slept)} of this run")
        verdict = runner.wind_up(run, verdict)
        self._process.rejoin_history(job, run)
        is_signed_out = verdict.outcome is Outcome.AUTH
        hold = LimitReader(self._process.store, now).read(job).hold if is_signed_out else None
        event = d.RunEnded(run, verdict, hold, runner.driver.status.lost_loop, runner.progress)
        with self._recorder.storing():
            halt = policy.decide(job, self._source.state, event, now).announced
            if halt and halt.cause is EndCause.MAX_FAILURES:
                run.halt_message = (
                    f"After this failure, {job.name} runs no more until you see to it."
                )
        self._recorder.end(run, policy.will_retry(job, run))
        self._totals.add(run)
        return event


def _cause_of(error: Exception) -> Cause:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Cause.DISK_FULL
    return _CAUSES.get(type(error), Cause.SETUP)
