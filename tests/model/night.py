"""Plays a night through the policy, on a clock of its own."""

import math
from itertools import chain, repeat

from claude_cron.model import decisions as d
from claude_cron.model import policy
from claude_cron.model.job_file import read_job
from claude_cron.model.limits import LimitReadings
from claude_cron.model.outcome import Cause, Outcome, Verdict
from claude_cron.model.state import JobState

EVENING = 1_800_000_000
RESET_AFTER = 1000  # seconds from meeting a usage limit to its reset


def job_file(**fields):
    header = "".join(f"{key}: {value}\n" for key, value in {"workdir": "/srv", **fields}.items())
    reading = read_job("j", f"---\n{header}---\ngo")
    assert not reading.errors
    return reading.job


class Night:
    """A loop looks at the time only between its runs. The daemon does during them too."""

    def __init__(self, job, causes=(), duration=10, cost=0, goal_after=math.inf, work=()):
        self.job, self.state, self.now = job, JobState(), EVENING
        self._causes = chain(causes, repeat(Cause.FINISHED))
        self._work_done = chain(work, repeat(d.Progress()))
        self._duration, self._cost, self._goal_after = duration, cost, goal_after
        self.hold, self.paused, self._busy_until = None, "", 0
        self.runs, self.actions, self.goal_checks = [], [], 0
        self.tell(d.Loaded(1))

    @property
    def starts(self):
        return [round(run.started_at - EVENING) for run in self.runs]

    @property
    def halts(self):
        return [action.halt for action in self.actions if isinstance(action, d.Announce)]

    @property
    def skips(self):
        return [action for action in self.actions if isinstance(action, d.Skip)]

    def tell(self, event):
        decision = policy.decide(self.job, self.state, event, self.now)
        self.state = decision.state
        self.actions += decision.actions
        for action in decision.actions:
            if isinstance(action, d.SetHold):
                self.hold = action.hold
        return decision

    def play(self, seconds):
        end = self.now + seconds
        while self.now < end:
            self.tell(d.Tick(d.Activity.IDLE, self.paused, excused_until=self._busy_until))
            if self.hold and self.hold.until <= self.now:
                self.hold = None
            actions = self.tell(d.Dispatch(LimitReadings(self.hold), self.paused)).actions
            if starts := [action.run for action in actions if isinstance(action, d.Start)]:
                self._work(starts[0])
            else:
                waits = [action.until for action in actions if isinstance(action, d.Wait)]
                self.now = min(end, policy.next_tick(self.job, self.state), *waits)
        return self

    def _work(self, run):
        claim = self.tell(d.Claimed(run))
        if claim.has(d.CheckGoal) and self._is_goal_met():
            self.tell(d.GoalMet(run))
            return
        run.started_at, end = self.now, self.now + self._duration
        while not self.job.is_loop and (due := policy.next_tick(self.job, self.state)) <= end:
            self.now = due
            self.tell(d.Tick(d.Activity.RUNNING, self.paused))
        self.now, cause = end, next(self._causes)
        resets_at = end + RESET_AFTER if cause.outcome is Outcome.LIMITED else None
        run.conclude(verdict := Verdict(cause, "why", resets_at=resets_at), end, str)
        run.cost_usd = self._cost
        self.runs.append(run)
        ended = d.RunEnded(run, verdict, self.hold, progress=next(self._work_done))
        if self.tell(ended).has(d.CheckGoal) and self._is_goal_met():
            self.tell(d.GoalMet())
        self.tell(d.WorkerFreed())
        self._busy_until = end if self.job.is_loop else 0

    def _is_goal_met(self):
        self.goal_checks += 1
        return len(self.runs) >= self._goal_after
