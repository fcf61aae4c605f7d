"""Turns events into queued runs. A debounce is a run that is queued to start later."""

from collections.abc import Collection

from claude_cron.engine.triggers import echoes
from claude_cron.model import lineage
from claude_cron.model.events import Event, is_repeat, merged
from claude_cron.model.job import Job
from claude_cron.model.lineage import Brake, Lineage
from claude_cron.model.outcome import Cause
from claude_cron.model.run import Run
from claude_cron.store.agenda import Agenda
from claude_cron.store.deliveries import Deliveries

WATCH_DEBOUNCE = 0.5
MOST_QUEUED = 100  # for one job; further events join the last of them


def offer(
    agenda: Agenda, job: Job, trigger: str, event: Event, now: float, causes: Collection[Run]
) -> Run:
    """Queue a run for the event, or add the event to one that has not started.

    `causes` are our own runs that may have brought the event about.
    """
    debounce = WATCH_DEBOUNCE * (trigger == "watch") if job.debounce is None else job.debounce
    likely = lineage.ancestors_through(echoes.likely_causes(agenda, job.name, causes))
    brake = lineage.brake(job.name, likely)
    waits_until = now + debounce + lineage.WAIT if brake is Brake.WAIT else 0
    event = lineage.with_lineage(event, Lineage(lineage.ancestors_through(causes), waits_until))
    run = Run.of(job, trigger, waits_until or now + debounce, event=event)
    with agenda.transaction():
        if (state := agenda.state(job.name)) and state.halted:
            agenda.pass_over(run, Cause.PAUSED, f"paused: {state.halted}")
            return run
        if brake is Brake.SKIP:
            return skip_cycle(agenda, run)
        waiting = [each for each in agenda.queued(job.name) if each.trigger == trigger]
        if brake is Brake.OFF:
            _end_waits(agenda, waiting, now)
        gathers = debounce or trigger == "watch" or len(waiting) >= MOST_QUEUED
        if waiting and (gathers or is_repeat(waiting[-1].event, event)):
            run.id, run.event = waiting[-1].id, merged(waiting[-1].event, event)
        agenda.enqueue(run)
        echoes.note_queued(agenda, run)
    return run


def skip_cycle(agenda: Agenda, run: Run) -> Run:
    """Record that the brake has stopped the run, and have the user told. Returns the record."""
    why = lineage.why_skipped(run.job, lineage.of_run(run).ancestors)
    with agenda.transaction():
        record = agenda.pass_over(run, Cause.CYCLE, why)
        if record.repeats == 1:
            Deliveries(agenda.history).expect(record.id or 0, None)
    return record


def _end_waits(agenda: Agenda, queued: list[Run], now: float) -> None:
    """An event from outside the cycle has come, so it is more likely a person at work."""
    for run in queued:
        if lineage.of_run(run).waits_until > now:
            run.started_at, run.event = now, lineage.without_lineage(run.event)
            agenda.enqueue(run)
