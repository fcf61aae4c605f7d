"""The facts from outside a job that can keep its runs waiting: holds, plan usage and spending."""

from collections.abc import Mapping, Sequence
from datetime import datetime, time, timedelta, tzinfo
from types import MappingProxyType
from typing import Any, NamedTuple
from zlib import crc32

from claude_cron.model.job import Job
from claude_cron.model.times import iso

PLAN_IS_FULL = "the plan's limit is reached, and only usage credits could pay for more"
PlanUsage = Mapping[str, tuple[float, float]]  # by window: the percent used, and when it resets


class Hold(NamedTuple):
    """A usage limit or a lapsed sign-in that one run has met, for which the others wait."""

    until: float
    reason: str
    cause: str  # the outcome that brought it about: limited or auth
    account: str = ""  # empty for the one that Claude Code is signed in to
    model: str = ""  # such as opus, if the limit is only that family's
    met_by: Sequence[str] = ()  # the `model_key` of each job that has met that model's limit
    credits: bool = False  # the API would answer, and usage credits would pay
    resets_at: float | None = None

    def applies_to(self, job: Job) -> bool:
        """Only a run can tell which model a job gets without naming one, so it has one try."""
        if self.credits and job.use_credits:
            return False
        return self.model in (job.model or "").lower() or model_key(job) in self.met_by

    def as_json(self) -> dict[str, Any]:
        shown = "reason", "cause", "account", "model", "credits"
        return {"until": iso(self.until)} | {key: getattr(self, key) for key in shown}


def model_key(job: Job) -> str:
    """Names a job with its choice of model, so that giving it another model frees it."""
    return f"{job.key} {crc32(repr((job.model, job.claude_args)).encode()):x}"


class LimitReadings(NamedTuple):
    hold: Hold | None = None  # the longest that applies to the job
    plan_usage: PlanUsage = MappingProxyType({})
    cost_today: float = 0
    total_cost_today: float = 0  # of all jobs
    total_cap: float | None = None
    config_error: str = ""  # why config.yaml, which may set that cap, cannot be read


def day_around(now: float, zone: tzinfo | None) -> tuple[float, float]:
    """The last midnight and the next."""
    midnight = datetime.combine(datetime.fromtimestamp(now, zone), time(), zone)
    return midnight.timestamp(), (midnight + timedelta(days=1)).timestamp()
