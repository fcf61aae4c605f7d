"""Turns events into queued runs. A debounce is a run that is queued to start later."""

from claude_cron.core.events import Event, is_repeat, merged
from claude_cron.core.job import Job
from claude_cron.core.outcome import Cause
from claude_cron.core.record import Run
from claude_cron.store.agenda import Agenda

WATCH_DEBOUNCE = 0.5
MOST_QUEUED = 100  # for one job; further events join the last of them


def offer(agenda: Agenda, job: Job, trigger: str, event: Event, now: float) -> Run:
    """Queue a run for the event, or add the event to one that has not started."""
    debounce = WATCH_DEBOUNCE * (trigger == "watch") if job.debounce is None else job.debounce
    run = Run.of(job, trigger, now + debounce, event=event)
    with agenda.transaction():
        if (state := agenda.state(job.name)) and state.halted:
            agenda.pass_over(run, Cause.PAUSED, f"paused: {state.halted}")
            return run
        waiting = [each for each in agenda.queued(job.name) if each.trigger == trigger]
        gathers = debounce or trigger == "watch" or len(waiting) >= MOST_QUEUED
        if waiting and (gathers or is_repeat(waiting[-1].event, event)):
            run.id, run.event = waiting[-1].id, merged(waiting[-1].event, event)
        agenda.enqueue(run)
    return run
