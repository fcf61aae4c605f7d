"""Turns events into queued runs. A debounce is a run that is queued to start later."""

from collections.abc import Collection

from claude_cron.engine.actions import apply
from claude_cron.engine.triggers import echoes
from claude_cron.model import lineage
from claude_cron.model.decisions import Triggered
from claude_cron.model.events import Event, is_repeat, merged
from claude_cron.model.job import Job
from claude_cron.model.lineage import Brake, Lineage
from claude_cron.model.outcome import Cause
from claude_cron.model.run import Run, Trigger
from claude_cron.store.store import Store

WATCH_DEBOUNCE = 0.5
MOST_QUEUED = 100  # for one job; further events join the last of them
FOLDER_TIMEOUT = 10


def offer(
    store: Store, job: Job, trigger: Trigger, event: Event, now: float, causes: Collection[Run]
) -> Run:
    """Queue a run for the event, or add the event to one that has not started.

    `causes` are our own runs that may have brought the event about.
    """
    usual_debounce = WATCH_DEBOUNCE if trigger is Trigger.WATCH else 0
    debounce = usual_debounce if job.debounce is None else job.debounce
    likely = lineage.ancestors_through(echoes.likely_causes(store.history, job.name, causes))
    brake = lineage.brake(job.name, likely)
    waits_until = now + debounce + lineage.WAIT if brake is Brake.WAIT else 0
    event = lineage.with_lineage(event, Lineage(lineage.ancestors_through(causes), waits_until))
    run = Run.of(job, trigger, waits_until or now + debounce, event=event)
    with store.transaction():
        decision = apply(store, job, Triggered(run), now)
        if decision.actions:  # the job has halted
            return run
        if brake is Brake.SKIP:
            return skip_cycle(store, run)
        waiting = [each for each in decision.state.queue if each.trigger is trigger]
        if brake is Brake.OFF:
            _end_waits(store, waiting, now)
        gathers = debounce or trigger is Trigger.WATCH or len(waiting) >= MOST_QUEUED
        if waiting and (gathers or is_repeat(waiting[-1].event, event)):
            run.id, run.event = waiting[-1].id, merged(waiting[-1].event, event)
        store.queue.add(run)
        store.trigger_marks.note_queued(
            run, lineage.with_lineage({"trigger": trigger}, lineage.of_run(run))
        )
    return run


def skip_cycle(store: Store, run: Run) -> Run:
    """Record that the brake has stopped the run."""
    why = lineage.why_skipped(run.job, lineage.of_run(run).ancestors)
    return store.queue.skip(run, Cause.CYCLE, why)


def skip_for_folder(store: Store, run: Run, path: str) -> Run:
    why = (
        f"{path} has not answered for {FOLDER_TIMEOUT} seconds; look for a mount that has lost "
        "its server, or a prompt that asks for access"
    )
    return store.queue.skip(run, Cause.SLOW_FOLDER, why)


def _end_waits(store: Store, queued: list[Run], now: float) -> None:
    """An event from outside the cycle has come, so it is more likely a person at work."""
    for run in queued:
        if lineage.of_run(run).waits_until > now:
            run.started_at, run.event = now, lineage.without_lineage(run.event)
            store.queue.add(run)
