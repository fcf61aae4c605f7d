"""What a run that is over means to each target. A trouble that repeats is told once."""

import json
import re
from contextlib import suppress
from pathlib import Path
from zlib import crc32

from claude_cron.model.errors import UserError
from claude_cron.model.outcome import Cause, Outcome
from claude_cron.model.run import Run
from claude_cron.model.target import NotifyEvent, Target, TargetKind
from claude_cron.notify import targets
from claude_cron.store.agenda import EVERY_JOB, Agenda
from claude_cron.store.deliveries import Deliveries, load_targets
from claude_cron.store.job_files import JobFiles

_FIGURES = r"\S*\d\S*"


def plan_notifications(base: Path, agenda: Agenda, now: float) -> None:
    """Turn each run that is over into its deliveries."""
    deliveries = Deliveries(agenda.history)
    with agenda.transaction():
        for run_id, given in deliveries.take_untold():
            run = agenda.history.get(run_id)
            assert run
            if given:
                agenda.remember(run.job, "targets", json.dumps(given))
                deliveries.forget_given_up(run.job, but=given)
            for target in _jobs_targets(base, agenda, run.job) if given is None else given:
                if event := _event(run, target, agenda):
                    deliveries.add(run_id, run.job, event, target, now)


def _event(run: Run, target: Target, agenda: Agenda) -> str | None:
    if target.kind is TargetKind.HEARTBEAT:
        if run.outcome in (Outcome.MISSED, Outcome.SKIPPED):  # its silence or its ping has said so
            return None
        return "result" if run.outcome is Outcome.OK else "failure"
    events = _events(run, f"told {crc32(repr(target).encode()):x}", agenda)
    return next((event for event in events if target.wants(NotifyEvent(event))), None)


def _events(run: Run, key: str, agenda: Agenda) -> list[str]:
    """Those that the run is news of, the most telling first."""
    if run.outcome is Outcome.OK and run.resets_at:  # its last reply has used up the plan
        is_news = agenda.recall(EVERY_JOB, key) != Outcome.LIMITED
        agenda.remember(EVERY_JOB, key, Outcome.LIMITED)
        return ["limited", "result"] if is_news else ["result"]
    if run.outcome is Outcome.OK or run.cause is Cause.UNCHANGED:
        scopes = [run.job, EVERY_JOB] if run.tokens else [run.job]
        troubles = [agenda.recall(scope, key) for scope in scopes]
        for scope in scopes:
            agenda.remember(scope, key, None)
        agenda.remember(run.job, f"{key} missed", None)
        return ["recovery"] * any(troubles) + ["result"] * (run.outcome is Outcome.OK)
    if run.cause is Cause.USER:
        return []

    event = {Outcome.MISSED: "missed", Outcome.LIMITED: "limited"}.get(run.outcome, "failure")
    scope, trouble = run.job, _fingerprint(run)
    if run.outcome is Outcome.MISSED:
        key, trouble = f"{key} missed", "missed"
    elif run.cause is Cause.MODEL_LIMIT:  # jobs on other models go on, which is no recovery
        trouble = run.cause
    elif run.outcome in (Outcome.LIMITED, Outcome.AUTH):  # these are the account's, not the job's
        scope, trouble = EVERY_JOB, run.outcome
    is_news = agenda.recall(scope, key) != trouble or bool(run.halt_message)
    agenda.remember(scope, key, trouble)
    # The refusal may be old news, but the answer that came with it is not.
    return [event] * is_news + ["result"] * (run.outcome is Outcome.DENIED and bool(run.answer))


def _fingerprint(run: Run) -> str:
    """Equal for two runs whose alerts would say the same, but for times, counts and ids."""
    return f"{run.outcome} {re.sub(_FIGURES, '', run.reason)}"


def _jobs_targets(base: Path, agenda: Agenda, name: str) -> list[Target]:
    with suppress(UserError):
        if (file := JobFiles(base).read(name)) and file.job:
            return targets.of_job(file.job, base)
        return load_targets(agenda.recall(name, "targets") or "null") or [*targets.defaults(base)]
    return []
