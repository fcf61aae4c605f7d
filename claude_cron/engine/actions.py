"""Carries out what the policy decides."""

import os

from claude_cron.claude.payer import account_of
from claude_cron.model import decisions as d
from claude_cron.model.job import Job
from claude_cron.model.policy import decide
from claude_cron.model.state import Ending, JobState
from claude_cron.notify.planning import announce
from claude_cron.store.holds import Holds
from claude_cron.store.store import Store


def apply(store: Store, job: Job, event: d.JobEvent, now: float, owner: str = "") -> d.Decision:
    """Tell the policy of a job file's event. Its state and queue change in one transaction."""
    with store.transaction():
        stored = store.states.get(job.key)
        queue = tuple(store.queue.waiting(job.key))
        decision = decide(job, stored._replace(queue=queue), event, now)
        _save(store, job, stored, decision.state)
        for action in decision.actions:
            carry_out(store, job, action, now, owner)
    return decision


def carry_out(store: Store, job: Job, action: d.Action, now: float, owner: str) -> None:
    """`Start` and `CheckGoal` are left to the worker."""
    match action:
        case d.Enqueue(run):
            store.queue.add(run)
        case d.Skip(run, cause, reason):
            store.queue.skip(run, cause, reason)
        case d.Discard(run):
            store.history.delete(run)
        case d.Wait(run, _, delay) if delay:
            store.queue.note_wait(run, delay.cause, delay.reason)
        case d.Wait(run) | d.Start(run):
            store.queue.note_wait(run, None, "")
        case d.SetHold(hold):
            Holds(store.base).set(hold._replace(account=account_of(job, os.environ)))
        case d.LiftHold(older_than, model):
            holds = Holds(store.base)
            for hold in holds.in_force():
                if hold.model in model and hold.account == account_of(job, os.environ):
                    holds.lift(hold, older_than)
        case d.Announce(halt):
            announce(store, Ending(job.name, job.key, job.workdir, owner, now, *halt))


def _save(store: Store, job: Job, before: JobState, after: JobState) -> None:
    if after.is_loaded and after._replace(queue=()) != before:
        store.states.save(job.key, after)
