"""What the daemon does when history.db is no longer the one that it knew."""

from collections.abc import Collection
from contextlib import suppress

from claude_cron.model.errors import UserError
from claude_cron.model.job import Job
from claude_cron.model.outcome import Cause
from claude_cron.model.run import Run, Trigger
from claude_cron.model.target import NotifyEvent, Target, TargetKind
from claude_cron.notify import targets
from claude_cron.store.store import Store


def drop_stale_state(store: Store) -> None:
    """An older copy has counts that are too low, and runs in its queue that may have happened."""
    store.states.clear()
    for key in store.queue.job_files_waiting():
        for run in store.queue.waiting(key):
            store.history.delete(run)


def describe(store: Store) -> str:
    text = (
        "history.db was deleted, replaced or damaged, so earlier runs may not be on record, "
        "and no missed time is caught up"
    )
    kept = store.db.damaged_folder
    return f"{text}; damaged ones are kept in {kept}" if kept.is_dir() else text


def report(store: Store, jobs: Collection[Job], now: float) -> None:
    """Put it on each enabled job's record, and tell each target once."""
    reason, told = describe(store), set[Target]()
    for job in (each for each in jobs if each.enabled):
        run = Run.of(job, Trigger.SCHEDULE, now, reason=reason, cause=Cause.HISTORY_LOST)
        run.outcome = Cause.HISTORY_LOST.outcome
        store.history.save(run)
        with suppress(UserError):
            for target in set(targets.of_job(job, store.base)) - told:
                told.add(target)
                wanted = filter(target.wants, (NotifyEvent.MISSED, NotifyEvent.FAILURE))
                if (event := next(wanted, None)) and target.kind is not TargetKind.HEARTBEAT:
                    store.deliveries.add(run, event, target, now)
