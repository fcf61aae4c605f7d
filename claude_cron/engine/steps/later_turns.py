"""Adds a run's later turns to its verdict: the fires of a /loop, and attempts at a fix."""

from claude_cron.engine.recorder import Recorder
from claude_cron.model.job import Job
from claude_cron.model.outcome import Outcome, Verdict
from claude_cron.model.policy import meaning


def with_fire(earlier: Verdict, fire: Verdict, job: Job, recorder: Recorder) -> Verdict:
    """The last answer, with the worst outcome. What it replaces goes to the run's record.

    If each turn is judged, an earlier one has been dealt with, and the last decides.
    """

    def severity(each: Verdict) -> tuple[bool, ...]:
        has_failed = meaning(job, each.cause).is_failure and not each.finished
        return has_failed, not each.finished, each.outcome is not Outcome.OK

    recorder.note(f"a turn of the loop ended {fire.outcome}: {fire.reason}")
    if earlier.answer and fire.answer:
        recorder.answer(earlier.answer)
    for warning in earlier.warnings:
        recorder.warn(warning)
    if job.judges_each_turn and earlier.outcome is not Outcome.OK:
        recorder.warn(f"an earlier turn ended {earlier.outcome}: {earlier.reason}")
    decisive = fire if job.judges_each_turn else max(earlier, fire, key=severity)
    return decisive._replace(
        answer=fire.answer or earlier.answer,
        warnings=fire.warnings,
        acted=fire.acted or earlier.acted,
        folder=fire.folder,
        on_credits=fire.on_credits,
        resets_at=fire.resets_at,
    )


def with_fix(earlier: Verdict, fix: Verdict) -> Verdict:
    refusal = [earlier.reason] if earlier.outcome is Outcome.DENIED else []
    warnings = *earlier.warnings, *refusal, *fix.warnings
    return fix._replace(acted=earlier.acted or fix.acted, warnings=warnings)
