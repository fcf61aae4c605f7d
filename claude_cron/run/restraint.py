"""Why a job may not start a run just now, and until when. A run started by hand does not ask."""

import json
import sqlite3
from contextlib import suppress
from datetime import datetime, time, timedelta
from typing import NamedTuple

from claude_cron.core.job import Job
from claude_cron.core.outcome import Cause, Outcome
from claude_cron.store.agenda import EVERY_JOB, Agenda
from claude_cron.store.hold import Hold

USAGE = "usage"  # each of the plan's windows: how full it is, and when it resets


class Restraint(NamedTuple):
    until: float
    what: str
    reason: str
    cause: Cause = Cause.HELD


def restraint(
    job: Job, hold: Hold | None, agenda: Agenda, now: float, unrecorded_cost: float = 0
) -> Restraint | None:
    found = []
    # A loop reports a lapsed sign-in instead of waiting for it: somebody has just started it.
    if hold and (hold.cause == Outcome.LIMITED or not job.from_flags):
        found.append(Restraint(hold.until, "usage limit", f"held: {hold.reason}"))
    with suppress(sqlite3.Error, OSError):  # the journal has said so
        found += _usage(job, agenda, now) + _cost(job, agenda, now, unrecorded_cost)
    if job.window and (opens := job.window.next_open(now, job.zone)) > now:
        found.append(Restraint(opens, "window", f"outside the window {job.window}", Cause.WINDOW))
    return max(found, default=None)


def _usage(job: Job, agenda: Agenda, now: float) -> list[Restraint]:
    if job.max_usage is None:
        return []
    limit = job.spell("max_usage")
    return [
        Restraint(resets_at, limit, f"held: the {name} window is fuller than {limit} allows")
        for name, (used, resets_at) in json.loads(agenda.recall(EVERY_JOB, USAGE) or "{}").items()
        if used > job.max_usage and resets_at > now
    ]


def _cost(job: Job, agenda: Agenda, now: float, unrecorded: float) -> list[Restraint]:
    if job.max_cost_per_day is None:
        return []
    midnight = datetime.combine(datetime.fromtimestamp(now, job.zone), time(), job.zone)
    spent = agenda.history.cost_since(job.name, midnight.timestamp()) + unrecorded
    limit, tomorrow = job.spell("max_cost_per_day"), (midnight + timedelta(days=1)).timestamp()
    return [Restraint(tomorrow, limit, f"held: {limit} is spent")] * (spent >= job.max_cost_per_day)
