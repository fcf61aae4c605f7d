"""The worker, which does one job's runs, one after another, for as long as its source has any.

A loop, `run`, `exec`, the daemon and MCP all use it. They differ only in their source.
"""

import errno
import time
from collections import Counter
from dataclasses import dataclass, field

from claude_cron.claude.driver import Release
from claude_cron.engine.limits import LimitReader
from claude_cron.engine.process import WorkerProcess
from claude_cron.engine.runner import RunContext, Runner
from claude_cron.engine.sources.source import RunSource
from claude_cron.engine.steps.fires import with_fire
from claude_cron.model import decisions as d
from claude_cron.model import policy
from claude_cron.model.errors import ProbeError, UserError
from claude_cron.model.outcome import Cause, Outcome, Verdict
from claude_cron.model.run import Run
from claude_cron.model.state import EndCause
from claude_cron.system.reactor import Stop

HOLD_CHECK_INTERVAL = 1  # another run may meet a limit at any time, and our /loop must then end


@dataclass
class WorkerTotals:
    """What a worker's runs add up to."""

    outcomes: Counter[Outcome] = field(default_factory=Counter)
    tokens: int = 0
    cost: float = 0
    last: Run | None = None

    def add(self, run: Run) -> None:
        self.outcomes[run.outcome] += 1
        self.tokens += run.tokens
        self.cost += run.cost_usd or 0
        self.last = run


class Worker:
    def __init__(self, source: RunSource, runner: Runner, process: WorkerProcess) -> None:
        self._source, self._runner, self._process = source, runner, process
        self._recorder, self._totals = process.recorder, WorkerTotals()

    def serve(self) -> WorkerTotals:
        try:
            while run := self._source.next_run(self._runner):
                self._do_run(run)
        except Stop as stop:
            self._source.interrupt(stop)
        return self._totals

    def _do_run(self, run: Run) -> None:
        """Do the run, or skip it, and record that. Stop passes through, once that is done."""
        source, runner = self._source, self._runner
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
        except (UserError, OSError) as error:
            verdict = Verdict(_cause_of(error), str(error))
        except Stop as stop:
            event = self._record(run, self._cut_short(context, stop))
            source.interrupt(stop)
            source.tell(event._replace(lost_inner_loop=False))
            raise
        decision = source.tell(self._record(run, verdict))
        if context.is_goal_met or (decision.has(d.CheckGoal) and runner.check_goal(context)):
            source.tell(d.GoalMet())

    def _perform(self, context: RunContext) -> Verdict:
        runner = self._runner
        self._recorder.begin(context.run, runner.job)
        verdict = runner.drive(context)
        if verdict.finished and runner.status.looping:
            if self._source.follows_inner_loop:
                verdict = self._follow_inner_loop(context, verdict)
            else:
                self._recorder.warn("its /loop ends with this run")
                runner.release(Release.INNER_LOOP)
        return runner.verify(context, verdict)

    def _follow_inner_loop(self, context: RunContext, verdict: Verdict) -> Verdict:
        """The fires of the /loop that the prompt has started are part of the run."""
        source, runner, driver = self._source, self._runner, self._runner.open_driver()
        context.verdict = verdict
        while runner.status.looping and not context.is_goal_met and self._may_go_on():
            if (left := source.time_for_inner_loop()) <= 0:
                break
            if not driver.await_fire(min(left, HOLD_CHECK_INTERVAL), source.should_wake):
                continue
            source.fire_begins()
            if fire := driver.follow_fire():
                verdict = context.verdict = with_fire(verdict, fire, runner.job, self._recorder)
                context.folder = verdict.folder or context.folder
                if fire.outcome in (Outcome.LIMITED, Outcome.AUTH):
                    return fire._replace(answer=verdict.answer)
                runner.check_goal(context)
        return verdict

    def _may_go_on(self) -> bool:
        """Whether the job's limits allow a /loop another fire."""
        job, cost, now = self._runner.job, self._runner.status.cost, time.time()
        self._recorder.spent_so_far(cost)
        if policy.start_delay(job, LimitReader(self._process.store, now).read(job, cost), now):
            self._runner.suspend_inner_loop()
            return False
        state = self._source.state
        return not (policy.current_halt(job, state, now) or policy.is_spent(job, state.cost + cost))

    def _cut_short(self, context: RunContext, stop: Stop) -> Verdict:
        """A stop between two fires of a /loop has spoilt nothing, unless a check is still due."""
        is_complete = not (self._runner.status.mid_turn or self._runner.job.verify)
        self._runner.release(Release.PROCESS)
        if is_complete and context.verdict:
            return context.verdict
        return Verdict(stop.cause, f"stopped by {stop}")

    def _record(self, run: Run, verdict: Verdict) -> d.RunEnded:
        """Returns the event that the policy has to be told."""
        runner, job, now = self._runner, self._runner.job, time.time()
        if verdict.outcome is Outcome.SKIPPED:
            runner.suspend_inner_loop()
            runner.sweep()
            self._recorder.skip(run, verdict, job)
            return d.RunEnded(run, verdict)

        self._recorder.begin(run, job)  # in case it has failed before its start
        runner.wind_up(run, verdict)
        is_signed_out = verdict.outcome is Outcome.AUTH
        hold = LimitReader(self._process.store, now).read(job).hold if is_signed_out else None
        event = d.RunEnded(run, verdict, hold, runner.status.lost_loop)
        with self._recorder.storing():
            halt = policy.decide(job, self._source.state, event, now).announced
            if halt and halt.cause is EndCause.MAX_FAILURES:
                run.halt_message = (
                    f"After this failure, {job.name} runs no more until you see to it."
                )
        self._recorder.end(run, policy.will_retry(job, run))
        self._totals.add(run)
        return event


def _cause_of(error: UserError | OSError) -> Cause:
    if isinstance(error, ProbeError):
        return Cause.PROBE
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Cause.DISK_FULL
    return Cause.SETUP
