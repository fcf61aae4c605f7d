"""Why a job may not start a run just now, and until when. A run started by hand does not ask."""

import json
import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, time, timedelta, tzinfo
from pathlib import Path
from typing import NamedTuple

from claude_cron.model.errors import UserError
from claude_cron.model.job import Job
from claude_cron.model.options import JobType
from claude_cron.model.outcome import Cause, Outcome, Verdict
from claude_cron.model.pace import RESET_MARGIN
from claude_cron.store.agenda import EVERY_JOB, Agenda
from claude_cron.store.config import daily_cap
from claude_cron.store.holds import Hold, longest_for

USAGE = "usage"  # each of the plan's windows: how full it is, and when it resets
_TOTAL = "`max_total_cost_per_day`"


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
    if hold and (hold.cause == Outcome.LIMITED or not job.is_loop):
        found.append(Restraint(hold.until, "usage limit", f"held: {hold.reason}"))
    with suppress(sqlite3.Error, OSError):  # the journal has said so
        found += _usage(job, agenda, now) + _cost(job, agenda, now, unrecorded_cost)
        found += _total_cost(job, agenda, now)
    if job.window and (opens := job.window.next_open(now, job.zone)) > now:
        found.append(Restraint(opens, "window", f"outside the window {job.window}", Cause.WINDOW))
    return max(found, default=None)


def hold_for_credits(job: Job, holds: list[Hold], env: Mapping[str, str]) -> Verdict | None:
    """A run by hand may try its luck against a limit, but here its first reply would be bought."""
    if not (hold := longest_for(job, (each for each in holds if each.credits))):
        return None
    from claude_cron.claude import payer, spending
    from claude_cron.claude.settings_files import SettingsFiles

    if not payer.may_be_the_plan(env, SettingsFiles.of(job, env)):
        return None
    return spending.waits_for_plan(job, hold.until - RESET_MARGIN, datetime.now().timestamp())


def has_daily_cap(base: Path) -> bool:
    with suppress(UserError):
        return daily_cap(base) is not None
    return True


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
    midnight, tomorrow = _day_around(now, job.zone)
    if agenda.history.cost_since(job.name, midnight) + unrecorded < job.max_cost_per_day:
        return []
    limit = job.spell("max_cost_per_day")
    return [Restraint(tomorrow, limit, f"held: {limit} is spent")]


def _total_cost(job: Job, agenda: Agenda, now: float) -> list[Restraint]:
    if job.type is not JobType.CLAUDE:
        return []
    try:
        cap = daily_cap(agenda.history.path.parent)
    except UserError as error:  # it is looked at again each minute
        return [Restraint(now // 60 * 60 + 60, "config.yaml", f"held: {error}")]
    midnight, tomorrow = _day_around(now, None)
    if cap is None or agenda.history.total_cost_since(midnight) < cap:
        return []
    return [Restraint(tomorrow, _TOTAL, f"held: {_TOTAL} in config.yaml is spent")]


def _day_around(now: float, zone: tzinfo | None) -> tuple[float, float]:
    midnight = datetime.combine(datetime.fromtimestamp(now, zone), time(), zone)
    return midnight.timestamp(), (midnight + timedelta(days=1)).timestamp()
