"""Reads what the policy has to know of holds, plan usage and spending."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from claude_cron.claude.payer import account_of
from claude_cron.model.errors import UserError
from claude_cron.model.job import Job
from claude_cron.model.limits import Hold, LimitReadings, day_around
from claude_cron.model.options import JobType
from claude_cron.store.config import daily_cap
from claude_cron.store.database import STORAGE_ERRORS
from claude_cron.store.holds import Holds
from claude_cron.store.store import Store

ASK_AGAIN = 60
FindAccount = Callable[[Job], str | None]  # None if there is no telling yet


def _read_account(job: Job) -> str:
    return account_of(job, os.environ)


class LimitReader:
    """The readings at one moment. What all jobs share is read once."""

    def __init__(self, store: Store, now: float, find_account: FindAccount = _read_account) -> None:
        self._store, self._now, self._find_account = store, now, find_account

    def read(self, job: Job, unrecorded_cost: float = 0) -> LimitReadings:
        if job.type is JobType.SHELL:
            return LimitReadings()
        readings = LimitReadings(hold=next(iter(self.holds_on(job)), None))
        try:
            readings = readings._replace(total_cap=daily_cap(self._store.base))
        except UserError as error:
            readings = readings._replace(config_error=str(error))
        with suppress(*STORAGE_ERRORS):  # the recorder tells the user of these
            if job.max_usage is not None:
                readings = readings._replace(plan_usage=self._store.plan_usage.get())
            if job.max_cost_per_day is not None:
                cost = self._store.history.cost_between(job.key, *day_around(self._now, job.zone))
                readings = readings._replace(cost_today=cost + unrecorded_cost)
            if readings.total_cap is not None:
                readings = readings._replace(total_cost_today=self._total_cost_today)
        return readings

    def holds_on(self, job: Job) -> list[Hold]:
        """The holds that apply to the job, the longest first."""
        if job.type is JobType.SHELL:
            return []
        holds = [hold for hold in self._holds if hold.applies_to(job)]
        if not holds:  # finding the account means reading Claude Code's settings
            return []
        if (account := self._find_account(job)) is None:  # then any of them may, for now
            return [hold._replace(until=min(hold.until, self._now + ASK_AGAIN)) for hold in holds]
        return [hold for hold in holds if hold.account == account]

    @cached_property
    def _holds(self) -> list[Hold]:
        return Holds(self._store.base).in_force()

    @cached_property
    def _total_cost_today(self) -> float:
        return self._store.history.total_cost_between(*day_around(self._now, None))


def has_daily_cap(base: Path) -> bool:
    with suppress(UserError):
        return daily_cap(base) is not None
    return True
