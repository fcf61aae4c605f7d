"""The verdicts for a run that would spend usage credits, or has reached its cost cap."""

from claude_cron.claude.transcript_state import TranscriptState
from claude_cron.model.job import Job
from claude_cron.model.limits import PLAN_IS_FULL
from claude_cron.model.outcome import Cause, Outcome, Verdict
from claude_cron.model.times import format_moment


def overspent(job: Job, transcript: TranscriptState, now: float) -> Verdict | None:
    """The verdict that ends the run, if the model may take no further step."""
    if not job.use_credits and (resets_at := transcript.full_until(now)):
        return waits_for_plan(job, resets_at, now)
    if job.max_run_cost is not None and (transcript.cost or 0) >= job.max_run_cost:
        return over_run_cost(job)
    return None


def over_run_cost(job: Job) -> Verdict:
    cap = f"{job.spell('max_run_cost')} (${job.max_run_cost:g})"
    return Verdict(Cause.RUN_COST, f"the run was ended at {cap}; raise that, or ask for less")


def waits_for_plan(job: Job, resets_at: float, now: float) -> Verdict:
    remedy = f"wait until {format_moment(resets_at, now)}, or set {job.spell('use_credits')}"
    reason = f"{PLAN_IS_FULL}; {remedy}"
    return Verdict(Cause.CREDITS, reason, resets_at=resets_at, on_credits=True)


def with_credits(verdict: Verdict, job: Job, transcript: TranscriptState, now: float) -> Verdict:
    """The verdict on a turn that came to its end, perhaps with the plan used up."""
    if verdict.outcome is Outcome.LIMITED or not (resets_at := transcript.full_until(now)):
        return verdict
    verdict = verdict._replace(on_credits=True, resets_at=resets_at)
    if job.use_credits:
        return verdict
    warning = "the plan's limit is reached, and usage credits may have paid for the last reply"
    return verdict._replace(warnings=(*verdict.warnings, f"{warning}; further runs wait"))
