"""When a loop runs next, and when it has had enough."""

import math
from collections import Counter
from typing import NamedTuple

from claude_cron.model.job import Job
from claude_cron.model.outcome import Cause, Outcome, Verdict
from claude_cron.model.run import Run
from claude_cron.model.text import count

RESET_MARGIN = 2  # our clock and the server's are not quite the same


class Timer(NamedTuple):
    origin: float
    interval: float
    from_end: bool = False

    def next_tick(self, started: float, ended: float) -> float:
        """The tick after a run. If it has passed already, it stands for all that have."""
        if self.from_end:
            return ended + self.interval
        passed = math.floor((started - self.origin) / self.interval + 1e-6)
        return self.origin + (passed + 1) * self.interval


def back_off(setbacks: int, first: float = 2, longest: float = 900) -> float:
    return float(min(first * 2 ** min(setbacks - 1, 30), longest)) if setbacks else 0


def retry_wait(job: Job, attempt: int) -> float:
    if job.retry_backoff == "linear":
        return min(job.retry_delay * attempt, job.retry_max_delay)
    return back_off(attempt, job.retry_delay, job.retry_max_delay)


def hold_end(resets_at: float | None, now: float) -> float:
    """When to try again after meeting a usage limit."""
    if resets_at is None:
        return now + 3600
    if resets_at > now:
        return resets_at + RESET_MARGIN
    return now + min(max(now - resets_at, 30), 900)  # the limit has outlasted its printed time


class Tally:
    """What a loop's runs add up to."""

    def __init__(self, job: Job, runs: int = 0, failures: int = 0, cost: float = 0) -> None:
        self._job = job
        self.outcomes: Counter[Outcome] = Counter()
        self.last: Verdict | None = None
        self.tokens = 0
        self.runs, self.cost = runs, cost
        self.failures = failures  # in a row
        self.setbacks = 0  # the same, with outages

    def add(self, verdict: Verdict, run: Run) -> None:
        self.runs += 1
        self.outcomes[verdict.outcome] += 1
        self.last = verdict
        self.tokens += run.tokens
        self.cost += run.cost_usd or 0
        if verdict.is_failure(self._job):
            self.failures += 1
            self.setbacks += 1
        elif verdict.transient:
            self.setbacks += 1
        elif verdict.finished:
            self.failures = self.setbacks = 0

    def is_spent(self, more: float = 0) -> bool:
        return self._job.max_cost is not None and self.cost + more >= self._job.max_cost

    def needs_a_person(self) -> str | None:
        last = self.last
        blocked = last and last.cause is Cause.STARTUP_DIALOG
        signed_out = last and last.outcome is Outcome.AUTH and self.runs == 1
        return (
            f"only a person can help: {last.reason}" if last and (blocked or signed_out) else None
        )

    def reason_to_stop(self) -> str | None:
        job = self._job
        if self.last and 0 < job.max_failures <= self.failures:
            return f"{count(self.failures, 'failure')} in a row: {self.last.reason}"
        if self.is_spent():
            return f"{job.spell('max_cost')} is reached"
        if job.max_runs and self.runs >= job.max_runs:
            return f"{job.spell('max_runs')} is reached"
        return None
