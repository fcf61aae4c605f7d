"""Follows the /loop that a run's prompt has started. Its fires are part of the run."""

import time

from claude_cron.engine.limits import LimitReader
from claude_cron.engine.process import WorkerProcess
from claude_cron.engine.runner import RunContext, Runner
from claude_cron.engine.sources.source import RunSource
from claude_cron.engine.steps.later_turns import with_fire
from claude_cron.model import policy
from claude_cron.model.outcome import Cause, Outcome, Verdict

HOLD_CHECK_INTERVAL = 1  # another run may meet a limit at any time, and our /loop must then end


class InnerLoopFollower:
    def __init__(self, source: RunSource, runner: Runner, process: WorkerProcess) -> None:
        self._source, self._runner, self._process = source, runner, process
        self._job, self._driver = runner.job, runner.driver.open()

    def follow(self, context: RunContext, first: Verdict) -> Verdict:
        """Returns the verdict on the whole run, its check included."""
        source, runner, job = self._source, self._runner, self._job
        verdict = context.verdict = self._judge_first(context, first)
        while runner.driver.status.looping and not context.is_goal_met and self._may_go_on(verdict):
            if (left := source.time_for_inner_loop()) <= 0:
                break
            if not self._driver.await_fire(min(left, HOLD_CHECK_INTERVAL), source.should_wake):
                continue
            source.fire_begins()
            if fire := self._follow_fire(context):
                verdict = context.verdict = with_fire(verdict, fire, job, self._process.recorder)
                if fire.outcome in (Outcome.LIMITED, Outcome.AUTH):
                    return fire._replace(answer=verdict.answer)
                runner.check_goal(context)
            runner.open_work().place.leave()
        return verdict if job.judges_each_turn else runner.verify(context, verdict)

    def _judge_first(self, context: RunContext, first: Verdict) -> Verdict:
        """A turn that has only scheduled the loop, or found it alive, is no attempt at anything."""
        runner = self._runner
        if not self._job.judges_each_turn:
            return first
        if runner.open_work().has_changes():
            verdict = runner.settle_part(runner.verify(context, first))
            runner.check_goal(context)
        else:
            verdict = runner.settle_part(first, is_attempt=False)
        runner.open_work().place.leave()
        return verdict

    def _follow_fire(self, context: RunContext) -> Verdict | None:
        """None if the turn was a person's own, or if no task is left for it."""
        runner = self._runner
        if not self._job.judges_each_turn:
            fire = self._driver.follow_fire()
            context.move_to(fire.folder if fire else "", self._job)
            return fire
        if runner.enter(context) or not runner.driver.status.looping:
            return None
        if fire := self._driver.follow_fire("\n\n".join(runner.begin_part(context))):
            context.move_to(fire.folder, self._job)
            return runner.settle_part(runner.verify(context, fire))
        runner.open_work().abandon()
        return None

    def _may_go_on(self, verdict: Verdict) -> bool:
        """Whether the job's limits allow another fire."""
        runner, job, state, now = self._runner, self._job, self._source.state, time.time()
        self._process.recorder.spent_so_far(cost := runner.driver.status.cost)
        readings = LimitReader(self._process.store, now).read(job, cost)
        is_over = verdict.cause is Cause.UNSAVED or policy.ends_inner_loop(
            job, state, runner.progress
        )
        if is_over or policy.start_delay(job, readings, now):
            runner.driver.suspend_inner_loop()
            return False
        return not (policy.current_halt(job, state, now) or policy.is_spent(job, state.cost + cost))
