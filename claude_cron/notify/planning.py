"""Decides which target is told of which run or ending. A trouble that repeats is told once."""

import re
from contextlib import suppress

from claude_cron.model.errors import UserError
from claude_cron.model.outcome import Cause, Outcome
from claude_cron.model.run import Run
from claude_cron.model.state import EndCause, Ending
from claude_cron.model.target import NotifyEvent, Target, TargetKind
from claude_cron.notify import targets
from claude_cron.store.alerts import ACCOUNT, AlertKind, Alerts
from claude_cron.store.store import Store

_FIGURES = r"\S*\d\S*"


def plan_notifications(store: Store, now: float) -> None:
    """Turn each run that is over into its deliveries."""
    with store.transaction():
        for run_id, given in store.deliveries.take_expected():
            run = store.history.get(run_id)
            assert run
            if given:
                store.alerts.note_targets(run.job_key, given)
                store.deliveries.forget_given_up(run.job_key, but=given)
            for target in _current_targets(store, run.job_key) if given is None else given:
                if event := _event(run, target, store.alerts):
                    store.deliveries.add(run, event, target, now)


def announce(store: Store, ending: Ending) -> None:
    """Store the ending, and plan its notifications."""
    with store.transaction():
        ending_id = store.endings.add(ending)
        if ending.cause is EndCause.TERMINAL:
            return
        plan_notifications(store, ending.at)  # so that the last run is told of first
        for target in _current_targets(store, ending.job_key):
            if target.wants(NotifyEvent.ENDED):
                store.deliveries.add_for_ending(ending_id, target)


def _event(run: Run, target: Target, alerts: Alerts) -> NotifyEvent | None:
    if target.kind is TargetKind.HEARTBEAT:
        if run.outcome in (Outcome.MISSED, Outcome.SKIPPED):  # its silence or its ping has said so
            return None
        return NotifyEvent.RESULT if run.outcome is Outcome.OK else NotifyEvent.FAILURE
    events = [_change(run, target, alerts)]
    # A refusal may be old news, but the answer that came with it is not.
    if run.outcome is Outcome.OK or (run.outcome is Outcome.DENIED and run.answer):
        events.append(NotifyEvent.RESULT)
    return next((event for event in events if event and target.wants(event)), None)


def _change(run: Run, target: Target, alerts: Alerts) -> NotifyEvent | None:
    """The trouble or recovery that the run brings, unless the target has been told of it."""
    if run.outcome is Outcome.OK and run.resets_at:  # its last reply has used up the plan
        before = alerts.swap(ACCOUNT, target, Outcome.LIMITED)
        return None if before == Outcome.LIMITED else NotifyEvent.LIMITED
    if run.outcome is Outcome.OK or run.cause is Cause.UNCHANGED:
        alerts.swap(run.job_key, target, None, AlertKind.MISSED)
        keys = [run.job_key, ACCOUNT] if run.tokens else [run.job_key]
        troubles = [alerts.swap(key, target, None) for key in keys]
        return NotifyEvent.RECOVERY if any(troubles) else None
    if run.cause is Cause.USER:
        return None
    if run.outcome is Outcome.MISSED:
        was_told = alerts.swap(run.job_key, target, run.outcome, AlertKind.MISSED)
        return None if was_told else NotifyEvent.MISSED

    key, trouble = run.job_key, _fingerprint(run)
    if run.cause is Cause.MODEL_LIMIT:  # jobs on other models go on, which is no recovery
        trouble = run.cause
    elif run.outcome in (Outcome.LIMITED, Outcome.AUTH):
        key, trouble = ACCOUNT, run.outcome
    if alerts.swap(key, target, trouble) == trouble and not run.halt_message:
        return None
    return NotifyEvent.LIMITED if run.outcome is Outcome.LIMITED else NotifyEvent.FAILURE


def _fingerprint(run: Run) -> str:
    """Equal for two runs whose alerts would say the same, but for times, counts and ids."""
    return f"{run.outcome} {re.sub(_FIGURES, '', run.reason)}"


def _current_targets(store: Store, key: str) -> list[Target]:
    with suppress(UserError):
        if job := targets.job_on_file(store.base, key):
            return targets.of_job(job, store.base)
        last = store.alerts.last_targets(key)
        return list(targets.defaults(store.base)) if last is None else last
    return []
