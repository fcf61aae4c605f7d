"""When a loop runs next, and when it has had enough."""

import math
from collections import Counter
from typing import NamedTuple

from claude_cron.core.job import Job
from claude_cron.core.outcome import Outcome, Verdict
from claude_cron.core.text import count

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


def hold_end(resets_at: float | None, now: float) -> float:
    """When to try again after meeting a usage limit."""
    if resets_at is None:
        return now + 3600
    if resets_at > now:
        return resets_at + RESET_MARGIN
    return now + min(max(now - resets_at, 30), 900)  # the limit has outlasted its printed time


class Tally:
    """What a loop's runs add up to."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self.outcomes: Counter[Outcome] = Counter()
        self.last: Verdict | None = None
        self.tokens = 0
        self.cost = 0.0
        self.failures = 0  # in a row
        self.setbacks = 0  # the same, with outages

    @property
    def runs(self) -> int:
        return self.outcomes.total()

    def add(self, verdict: Verdict, tokens: int, cost: float | None) -> None:
        self.outcomes[verdict.outcome] += 1
        self.last = verdict
        self.tokens += tokens
        self.cost += cost or 0
        if verdict.finished:
            self.failures = self.setbacks = 0
        else:
            self.failures += verdict.is_failure
            self.setbacks += verdict.is_failure or verdict.transient

    def is_spent(self, more: float = 0) -> bool:
        return self._job.max_cost is not None and self.cost + more >= self._job.max_cost

    def reason_to_stop(self) -> str | None:
        job, last = self._job, self.last
        if last is None:
            return None
        if (last.outcome is Outcome.BLOCKED and last.at_startup) or (
            last.outcome is Outcome.AUTH and self.runs == 1
        ):
            return f"only a person can help: {last.reason}"
        if self.failures >= job.max_failures:
            return f"{count(self.failures, 'failure')} in a row: {last.reason}"
        if self.is_spent():
            return "--max-cost is reached"
        if self.runs == job.max_runs:
            return "--max-runs is reached"
        return None
