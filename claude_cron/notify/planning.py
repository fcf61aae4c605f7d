"""Decides which target is told of which run or ending, and when to remind it of a trouble."""

import re
from contextlib import suppress
from typing import NamedTuple

from claude_cron.model.errors import UserError
from claude_cron.model.outcome import Cause, Outcome
from claude_cron.model.policy import back_off
from claude_cron.model.run import Run
from claude_cron.model.state import EndCause, Ending
from claude_cron.model.target import NotifyEvent, Target, TargetKind
from claude_cron.notify import targets
from claude_cron.store.alerts import ACCOUNT, Alert, AlertKind, Alerts
from claude_cron.store.store import Store

FIRST_REMINDER = 3600
LONGEST_SILENCE = 20 * 3600  # under a day, so that each failure of a daily job is told
_FIGURES = r"\S*\d\S*"


class _News(NamedTuple):
    event: NotifyEvent
    is_reminder: bool = False


class _Trouble(NamedTuple):
    event: NotifyEvent
    key: str  # whose it is: a job's, or the account's
    fingerprint: str
    kind: AlertKind = AlertKind.TROUBLE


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
                if news := _news(run, target, store.alerts, now):
                    store.deliveries.add(run, news.event, target, now, news.is_reminder)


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


def _news(run: Run, target: Target, alerts: Alerts, now: float) -> _News | None:
    if target.kind is TargetKind.HEARTBEAT:
        if run.outcome in (Outcome.MISSED, Outcome.SKIPPED):  # its silence or its ping has said so
            return None
        return _News(NotifyEvent.RESULT if run.outcome is Outcome.OK else NotifyEvent.FAILURE)
    choices = [_change(run, target, alerts, now)]
    # A refusal may be old news, but the answer that came with it is not.
    if run.outcome is Outcome.OK or (run.outcome is Outcome.DENIED and run.answer):
        choices.append(_News(NotifyEvent.RESULT))
    return next((news for news in choices if news and target.wants(news.event)), None)


def _change(run: Run, target: Target, alerts: Alerts, now: float) -> _News | None:
    """The trouble or recovery that the run brings, unless the target has lately been told of it."""
    if run.cause is Cause.USER:
        return None
    if not (trouble := _trouble(run)):
        alerts.clear(run.job_key, target, AlertKind.MISSED)
        keys = [run.job_key, ACCOUNT] if run.tokens else [run.job_key]
        cleared = [alerts.clear(key, target, AlertKind.TROUBLE) for key in keys]
        cleared.append(alerts.clear(run.job_key, target, AlertKind.STUCK))
        return _News(NotifyEvent.RECOVERY) if any(cleared) else None

    event, key, fingerprint, kind = trouble
    told, times_told = alerts.get(key, target, kind), 0
    if told and told.trouble == fingerprint and not run.halt_message:
        # Either way round, as it may have been told while the clock was far ahead.
        if abs(now - told.told_at) < back_off(told.times_told, FIRST_REMINDER, LONGEST_SILENCE):
            return None
        times_told = told.times_told
    alerts.save(key, target, kind, Alert(fingerprint, now, times_told + 1))
    return _News(event, is_reminder=times_told > 0)


def _trouble(run: Run) -> _Trouble | None:
    if run.outcome is Outcome.OK and run.resets_at:  # its last reply has used up the plan
        return _Trouble(NotifyEvent.LIMITED, ACCOUNT, Outcome.LIMITED)
    if run.outcome is Outcome.OK or run.cause is Cause.UNCHANGED:
        return None
    if run.outcome is Outcome.MISSED:
        return _Trouble(NotifyEvent.MISSED, run.job_key, run.outcome, AlertKind.MISSED)
    if run.cause is Cause.STUCK:
        return _Trouble(NotifyEvent.FAILURE, run.job_key, run.cause, AlertKind.STUCK)
    if run.cause is Cause.PROBE:  # one outage gives timeouts, refusals and unknown hosts by turns
        return _Trouble(NotifyEvent.FAILURE, run.job_key, run.cause)
    if run.cause is Cause.MODEL_LIMIT:  # jobs on other models go on, which is no recovery
        return _Trouble(NotifyEvent.LIMITED, run.job_key, run.cause)
    if run.outcome is Outcome.LIMITED:
        return _Trouble(NotifyEvent.LIMITED, ACCOUNT, run.outcome)
    if run.outcome is Outcome.AUTH:
        return _Trouble(NotifyEvent.FAILURE, ACCOUNT, run.outcome)
    return _Trouble(NotifyEvent.FAILURE, run.job_key, _fingerprint(run))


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
