"""When a job runs, and when it has had enough. Loops and job files follow the same rules.

`decide` takes a job, its state, an event and the time. It returns the new state and the actions to
carry out. Nothing here reads a clock or a file, so a test can play a whole night in a moment.

Ticks. Of the due times that have passed, the latest is queued if `catch_up` allows, and the rest
are missed. A job has at most one timed run queued, and a newer time takes its place. A time that
comes during a run is skipped, unless the job has `queue`. With `every: 0` a run's end queues the
next run.

Clocks. When the clock is set back, a job carries on from the new time at once. It only waits if
that would repeat the one time that it has just dealt with.

Outcomes. `MEANINGS` says what each one counts as. A run by hand is only a trial for a job file,
and counts as nothing.

Retries. A run that is to be retried adds only its cost. Only the last try counts.

Back-off. Each setback in a row doubles the least time to an interval job's next timed run.

Holds. A usage limit or a lapsed sign-in sets a hold on the account, and the run is queued again
without being counted. A run that gets through lifts the hold.

Caps. Holds, `max_usage`, the daily costs and the window have queued runs wait. See `start_delay`.

Work. Where work is judged, `Progress` says what counts: a task's failed attempts are one failure
once it is blocked, and each fire of a /loop counts toward `max_failures` and `max_idle`.

Halts. `max_runs`, `max_cost`, `until`, `stop_when`, `max_idle` and the last task finish a job, and
its later times leave no record. `max_failures` halts it too, as does a trouble that needs a person,
but its times are then recorded as skipped. A halt empties the queue and is announced once. An edit
or `unpause` starts the counts again.
"""

import json
import math
from dataclasses import replace
from typing import NamedTuple, assert_never

from claude_cron.model import decisions as d
from claude_cron.model.decisions import Action, Activity, Decision, StartDelay
from claude_cron.model.job import Job
from claude_cron.model.limits import PLAN_IS_FULL, Hold, LimitReadings, day_around, model_key
from claude_cron.model.options import Backoff, JobType
from claude_cron.model.outcome import RETRYABLE, Cause, Outcome
from claude_cron.model.run import ON_TIME, Run, Trigger
from claude_cron.model.schedule import grouped, times_between
from claude_cron.model.state import EndCause, Halt, JobState
from claude_cron.model.stuck import why_stuck
from claude_cron.model.text import count
from claude_cron.model.times import format_duration, is_relative, parse_moment

RESET_MARGIN = 2  # our clock and the server's are not quite the same
SIGN_IN_RETRY = 300  # signed out, an attempt reaches no server
SHORTEST_QUEUE_TIMEOUT = 3600  # how long a timed run may wait, if `catch_up` allows less
MAX_IDLE_BACK_TO_BACK = 3
LARGEST_CORRECTION = 3 * 3600  # a clock that goes back further was plainly wrong
STILL_RUNNING = "the run before was still going"
_DOWN = "the daemon was not running, the machine was asleep, or the disk was full"
_LOOP_DOWN = "the machine was asleep, the loop was suspended, or its Claude was otherwise busy"
_NEEDS_PERSON = Cause.BROKEN_CHECK, Cause.UNSAVED
_TIMING = "schedule", "every", "start", "at", "timezone", "enabled"


class Meaning(NamedTuple):
    is_run: bool = False  # counts toward `max_runs`
    is_success: bool = False  # ends a row of failures and setbacks
    is_failure: bool = False  # counts toward `max_failures`
    is_setback: bool = False  # lengthens the back-off
    sets_hold: bool = False


_FAILURE = Meaning(is_run=True, is_failure=True, is_setback=True)
MEANINGS = {
    Outcome.OK: Meaning(is_run=True, is_success=True),
    Outcome.DENIED: Meaning(is_run=True, is_success=True),
    Outcome.FAILED: _FAILURE,
    Outcome.TIMEOUT: _FAILURE,
    Outcome.BLOCKED: _FAILURE,
    Outcome.AUTH: Meaning(sets_hold=True),
    Outcome.LIMITED: Meaning(sets_hold=True, is_setback=True),
    Outcome.STOPPED: Meaning(is_run=True),
}
_EXCEPTIONS = {
    Cause.OUTAGE: Meaning(is_run=True, is_setback=True),  # it passes by itself
    Cause.DISK_FULL: Meaning(is_run=True, is_setback=True),
    Cause.PROBE: Meaning(is_setback=True),  # it has cost nothing, so the job keeps trying
    Cause.SIGNAL: Meaning(),  # a reboot does not use up a run
    Cause.UNCHANGED: Meaning(is_success=True),
}


def meaning(job: Job, cause: Cause | None) -> Meaning:
    if cause is None:
        return Meaning()
    if cause.outcome is Outcome.DENIED and (job.verify or job.worktree or job.tasks):
        return _FAILURE  # no check has made up for it, and its work is not kept
    if cause.outcome is Outcome.AUTH and job.attended:
        return _FAILURE
    return _EXCEPTIONS.get(cause) or MEANINGS.get(cause.outcome, Meaning())


def decide(job: Job, state: JobState, event: d.JobEvent, now: float) -> Decision:
    match event:
        case d.Loaded():
            return _loaded(job, state, event.digest, now)
        case d.Tick():
            return _tick(job, state, event, now)
        case d.ClockSetBack():
            return _clock_set_back(job, state, now)
        case d.HistoryLost():
            return _history_lost(job, state, event.halt)
        case d.Triggered():
            return _triggered(job, state, event.run, now)
        case d.Dispatch():
            return _dispatch(job, state, event, now)
        case d.Claimed():
            return _claimed(job, state, event.run, now)
        case d.RunEnded():
            return _run_ended(job, state, event, now)
        case d.GoalMet():
            state = state._replace(queue=(*filter(None, [event.unstarted]), *state.queue))
            return _halt(state, Halt(EndCause.STOP_WHEN, f"{job.spell('stop_when')} succeeded"))
        case d.WorkerFreed():
            return _worker_freed(job, state, now)
        case d.Unpaused():
            return _unpaused(job, state, now)
        case d.Interrupted():
            return _halt(state, event.halt)
    assert_never(event)


def as_loaded(job: Job, digest: int, stored: JobState, now: float) -> JobState:
    """The state that the daemon has, or will have once it reads the job's file as it is now."""
    return _loaded(job, stored, digest, now).state


def deadline(job: Job, state: JobState) -> float:
    """The last moment at which a run may start. A time that falls on `until` is too late."""
    if not (job.until and state.is_loaded):
        return math.inf
    return parse_moment(job.until, state.since, job.zone) - 0.001


def next_due(job: Job, state: JobState) -> float:
    timetable = job.timetable if job.enabled and not state.is_finished else None
    due = timetable and timetable.after(state.seen, state.anchor)
    return due if due and due <= deadline(job, state) else math.inf


def next_start(job: Job, state: JobState, now: float) -> float | None:
    """When the job's next timed run is expected to start."""
    start = job.next_start(max(state.seen, now), state.anchor)
    return max(start, state.not_before) if start and start <= deadline(job, state) else None


def next_tick(job: Job, state: JobState) -> float:
    """When the job next needs a Tick. Past `until`, that is each second until its run is over."""
    end = max(deadline(job, state), state.seen + 1) if job.enabled and not state.halt else math.inf
    return min(next_due(job, state), end)


def current_halt(job: Job, state: JobState, now: float) -> Halt | None:
    """The halt that is stored, or the one that the next Tick will bring."""
    return state.halt or (_until(job) if now > deadline(job, state) else None)


def is_spent(job: Job, cost: float) -> bool:
    return job.max_cost is not None and cost >= job.max_cost


def ends_inner_loop(job: Job, state: JobState, progress: d.Progress) -> bool:
    """Whether the fires so far would halt the job, if their run ended now."""
    state = _with_progress(state, progress, is_failure=False)
    has_failed = progress.failures and 0 < job.max_failures <= state.failures
    return bool(has_failed or _work_is_over(job, state, progress))


def is_forced(job: Job, run: Run) -> bool:
    """Whether the user has asked for the run whatever its gates, a pause or a hold say."""
    return run.trigger is Trigger.HAND and not job.is_single_run


def will_retry(job: Job, run: Run) -> bool:
    # Another try would spend `max_run_cost` a second time.
    may_retry = run.outcome in RETRYABLE and run.cause not in (Cause.RUN_COST, *_NEEDS_PERSON)
    is_wanted = job.retry_on in ("any", run.outcome) and run.attempt <= job.retries
    return may_retry and is_wanted and not _is_trial(job, run)


def back_off(setbacks: int, first: float = 2, longest: float = 900) -> float:
    return float(min(first * 2 ** min(setbacks - 1, 30), longest)) if setbacks else 0


def retry_wait(job: Job, attempt: int) -> float:
    if job.retry_backoff is Backoff.LINEAR:
        return min(job.retry_delay * attempt, job.retry_max_delay)
    return back_off(attempt, job.retry_delay, job.retry_max_delay)


def hold_end(resets_at: float | None, now: float) -> float:
    """When to try again after meeting a usage limit."""
    if resets_at is None:
        return now + 3600
    if resets_at > now:
        return resets_at + RESET_MARGIN
    return now + min(max(now - resets_at, 30), 900)  # the limit has outlasted its printed time


def start_delay(job: Job, readings: LimitReadings, now: float) -> StartDelay | None:
    """The longest of the reasons for which the job's runs have to wait."""
    found = []
    if (hold := readings.hold) and (hold.cause == Outcome.LIMITED or not job.attended):
        found.append(StartDelay(hold.until, "usage limit", f"held: {hold.reason}"))
    for window, (used, resets_at) in readings.plan_usage.items():
        if job.max_usage is not None and used > job.max_usage and resets_at > now:
            cap = job.spell("max_usage")
            reason = f"held: the {window} window is fuller than {cap} allows"
            found.append(StartDelay(resets_at, cap, reason))
    if job.max_cost_per_day is not None and readings.cost_today >= job.max_cost_per_day:
        cap = job.spell("max_cost_per_day")
        found.append(StartDelay(day_around(now, job.zone)[1], cap, f"held: {cap} is spent"))
    if readings.total_cap is not None and readings.total_cost_today >= readings.total_cap:
        cap = "`max_total_cost_per_day`"
        reason = f"held: {cap} in config.yaml is spent"
        found.append(StartDelay(day_around(now, None)[1], cap, reason))
    if readings.config_error:  # the file is read again each minute
        reason = f"held: {readings.config_error}"
        found.append(StartDelay(now // 60 * 60 + 60, "config.yaml", reason))
    if job.window and (opens := job.window.next_open(now, job.zone)) > now:
        found.append(StartDelay(opens, "window", f"outside the window {job.window}", Cause.WINDOW))
    return max(found, default=None)


def _loaded(job: Job, state: JobState, digest: int, now: float) -> Decision:
    timing = {key: getattr(job, key) for key in _TIMING}
    before = json.loads(state.timing or "{}")
    is_retimed = before | {"enabled": job.enabled} != timing  # by more than a pause
    is_edited = digest != state.digest or not before
    state = state._replace(
        timing=json.dumps(timing),
        anchor=now if is_retimed else state.anchor,
        seen=now if before != timing else state.seen,
        since=now if is_edited and job.until != state.until else state.since,
        until=job.until,
        digest=digest,
    )
    if is_edited:
        was_over = state.halt and state.halt.cause is EndCause.UNTIL
        halt, state = state.halt, _with_fresh_counts(state, now)
        if was_over and _is_out_of_time(job, state, now):
            state = state._replace(halt=halt)
    return _run_at_once(job, state, now, is_new=is_retimed)


def _unpaused(job: Job, state: JobState, now: float) -> Decision:
    if halt := current_halt(job, state, now):
        is_over = halt.cause is EndCause.UNTIL or now > deadline(job, state)
        state = _with_fresh_counts(state, now)._replace(since=now if is_over else state.since)
    return _run_at_once(job, state._replace(seen=now), now, is_new=state.runs == 0)


def _with_fresh_counts(state: JobState, now: float) -> JobState:
    seen = now if state.is_finished else state.seen
    return state._replace(
        seen=seen, runs=0, cost=0, failures=0, setbacks=0, idle=0, not_before=0, halt=None
    )


def _run_at_once(job: Job, state: JobState, now: float, is_new: bool) -> Decision:
    """A job that lives in a process, or runs back to back, has to be set going each time."""
    is_wanted = job.run_at_once and (is_new or job.is_continuous)
    if is_wanted and job.every is not None and job.enabled and not current_halt(job, state, now):
        return _with_queue_after(state, _queue_time(job, state, now, now))
    return Decision(state, [])


def _tick(job: Job, state: JobState, tick: d.Tick, now: float) -> Decision:
    end, actions = deadline(job, state), []
    if job.enabled and job.timetable and state.is_loaded and not state.is_finished:
        times = times_between(job.timetable, state.anchor, state.seen, min(now, end))
        actions = _pass_times(job, state, tick, times, now)
        if stuck := why_stuck(job, state.anchor, tick.under_way, now):
            actions = _blame_stuck_run(job, actions, times, stuck)
    state, actions = _with_queue_after(state._replace(seen=max(now, state.seen)), actions)
    if now > end and tick.activity is Activity.IDLE:
        return _halt(state, _until(job), actions)
    return Decision(state, actions)


def _pass_times(
    job: Job, state: JobState, tick: d.Tick, times: list[float], now: float
) -> list[Action]:
    paused = state.halt.reason if state.halt else tick.paused
    if job.every == 0:  # it has no times to miss
        is_due = times and not (paused or state.queue) and tick.activity is Activity.IDLE
        return _queue_time(job, state, now, now) if is_due else []
    if paused:
        return _skip(job, times, Cause.PAUSED, f"paused: {paused}")

    def miss(times: list[float], more: str) -> list[Action]:
        times = [due for due in times if due > tick.excused_until]
        closed = set(filter(job.is_outside_window, times))
        why = (_LOOP_DOWN if job.is_loop else _DOWN) + more
        missed = _skip(job, [due for due in times if due not in closed], Cause.DOWNTIME, why)
        return missed + _skip(job, sorted(closed), Cause.WINDOW, f"outside the window {job.window}")

    if times and now > deadline(job, state) + ON_TIME:
        return miss(times, f", and {job.spell('until')} has passed")
    if times and now - times[-1] > max(job.catch_up, ON_TIME):
        limit = format_duration(job.catch_up) if job.catch_up else "off"
        return miss(times, f", and `catch_up` is {limit}")
    missed = miss(times[:-1], "; only the latest time is caught up")
    is_running = tick.activity is Activity.RUNNING
    if not times or (is_running and job.from_end):  # then its interval has not begun
        return missed
    if is_running and not job.queue:
        return missed + _skip(job, times[-1:], Cause.OVERLAP, STILL_RUNNING)
    # If each time took the place of a run that is on its way, a slow start would never end.
    unassigned = tuple(run for run in state.queue if not run.id or run.id != tick.assigned)
    return missed + _queue_time(job, state._replace(queue=unassigned), times[-1], now)


def _skip(job: Job, times: list[float], cause: Cause, reason: str) -> list[Action]:
    runs = (_timed_run(job, due, due, repeats) for due, repeats in grouped(times))
    return [d.Skip(run, cause, reason) for run in runs]


def _blame_stuck_run(job: Job, actions: list[Action], times: list[float], why: str) -> list[Action]:
    """Put the skips down to that run. A job whose times wait for a run's end gets one too."""
    return [
        d.Skip(action.run, Cause.STUCK, why)
        if isinstance(action, d.Skip) and action.cause is Cause.OVERLAP
        else action
        for action in actions or _skip(job, times[-1:], Cause.OVERLAP, STILL_RUNNING)
    ]


def _clock_set_back(job: Job, state: JobState, now: float) -> Decision:
    seen = state.seen if _would_repeat_time(job, state, now) else min(state.seen, now)
    state = state._replace(
        seen=seen, anchor=min(state.anchor, now), since=min(state.since, now), not_before=0
    )
    if state.halt and state.halt.cause is EndCause.UNTIL and not _is_out_of_time(job, state, now):
        state = state._replace(halt=None)
    early = [run for run in state.queue if run.started_at > now]
    return _with_queue_after(state, [d.Enqueue(replace(run, started_at=now), run) for run in early])


def _would_repeat_time(job: Job, state: JobState, now: float) -> bool:
    if job.at:
        return bool(state.runs or state.queue)
    if job.timetable is None:
        return False
    is_slight = state.seen - now <= LARGEST_CORRECTION
    return is_slight and len(times_between(job.timetable, state.anchor, now, state.seen)) == 1


def _history_lost(job: Job, state: JobState, halt: Halt | None) -> Decision:
    # Only a job that has to be set going keeps the run that it was given as a new one.
    unwanted = state.queue if halt or not job.is_continuous else ()
    state, actions = _with_queue_after(state, [d.Discard(run) for run in unwanted])
    # A limit that counts from a start that is no longer known may have been reached long ago.
    limits = [key for key in ("max_cost", "max_runs") if getattr(job, key) is not None]
    limits += [key for key in ("until", "at") if (text := getattr(job, key)) and is_relative(text)]
    if halt or not limits:
        return Decision(state._replace(halt=halt), actions)
    reason = f"the history was lost, and with it the count for {job.spell(limits[0])}"
    return _halt(state, Halt(EndCause.NEEDS_PERSON, reason), actions)


def _timed_run(job: Job, due: float | None, start: float, repeats: int = 1) -> Run:
    trigger = Trigger.LOOP if job.is_loop else Trigger.SCHEDULE
    return Run.of(job, trigger, start, due_at=due, repeats=repeats)


def _queue_time(job: Job, state: JobState, due: float, now: float) -> list[Action]:
    """Queue a run for a due time. It takes the place of an older one, or of a retry."""
    waiting = (run for run in state.queue if run.is_timed or run.trigger is Trigger.RETRY)
    if not (older := next((run for run in waiting if not run.event), None)):
        return [d.Enqueue(_timed_run(job, due, now))]
    run = _timed_run(job, due, min(now, older.started_at))
    if older.trigger is Trigger.RETRY or older.attempt > 1:  # or the tries would never run out
        return [d.Enqueue(replace(run, id=older.id, attempt=older.attempt), older)]
    reason = older.reason or "the next time came first"
    return [d.Skip(older, older.cause or Cause.OVERLAP, reason), d.Enqueue(run)]


def _triggered(job: Job, state: JobState, run: Run, now: float) -> Decision:
    halt = current_halt(job, state, now)
    return Decision(state, [_cancel(run, halt)] if halt else [])


def _claimed(job: Job, state: JobState, run: Run, now: float) -> Decision:
    state = state._replace(queue=tuple(each for each in state.queue if each is not run))
    if is_forced(job, run):
        return Decision(state, [d.Start(run)])
    if halt := current_halt(job, state, now):
        return Decision(state, [_cancel(run, halt)])
    is_first = state.is_loaded and state.runs == 0 and run.trigger is not Trigger.RETRY
    if job.stop_when and is_first:
        return Decision(state, [d.CheckGoal(), d.Start(run)])
    return Decision(state, [d.Start(run)])


def _dispatch(job: Job, state: JobState, event: d.Dispatch, now: float) -> Decision:
    delay = start_delay(job, event.readings, now)
    actions = [_admit(job, state, run, event.paused, delay, now) for run in state.queue]
    waits = [action.until for action in actions if isinstance(action, d.Wait)]
    is_too_late = waits and len(waits) == len(actions) and min(waits) > deadline(job, state)
    if is_too_late and job.timetable and not job.events:  # an event could bring an earlier run
        return _halt(state, _until(job, is_early=True))
    return _with_queue_after(state, actions)


def _admit(
    job: Job, state: JobState, run: Run, paused: str, delay: StartDelay | None, now: float
) -> Action:
    """Say whether a queued run starts, waits or is dropped."""
    if is_forced(job, run):
        return d.Start(run)
    if halt := current_halt(job, state, now):
        return _cancel(run, halt)
    if paused:
        return d.Skip(run, Cause.PAUSED, f"paused: {paused}")
    if run.is_timed and not job.queue:
        due, timeout = run.due_at or now, max(job.catch_up, SHORTEST_QUEUE_TIMEOUT)
        if job.is_outside_window(now):
            if job.is_outside_window(due):
                return d.Skip(run, Cause.WINDOW, f"outside the window {job.window}")
            reason = f"the window {job.window} closed before it could start"
            return d.Skip(run, Cause.WAITED_TOO_LONG, reason)
        if now - due > timeout:
            reason = f"it waited for over {format_duration(timeout)}"
            return d.Skip(
                run, Cause.WAITED_TOO_LONG, f"{reason}: {run.reason or 'it could not start'}"
            )
    if run.is_timed and not delay and state.not_before > now:
        delay = StartDelay(state.not_before, "", "held: it backs off after a setback")
    start = max(run.started_at, delay.until if delay else 0)
    return d.Wait(run, start, delay) if start > now else d.Start(run)


def _run_ended(job: Job, state: JobState, event: d.RunEnded, now: float) -> Decision:
    run, actions = event.run, _hold_changes(job, event, now)
    if _is_trial(job, run):
        return Decision(state, actions)
    counts_as = Meaning() if will_retry(job, run) else meaning(job, run.cause)
    if state.is_loaded:
        if counts_as.is_run:
            state = _with_progress(state, event.progress, counts_as.is_failure)
        state = _counted(job, state, run, counts_as, now)
        limit = _limit_reached(job, state, run, counts_as)
        if halt := state.halt or limit or _work_is_over(job, state, event.progress):
            if will_retry(job, run):  # it was the last try after all, so its failure is news
                actions.append(_cancel(_again(job, run, now, run.attempt + 1), halt))
            return _halt(state, halt, actions)
    if run.trigger is Trigger.HAND and counts_as.is_success:  # it has done a waiting retry's work
        actions += [d.Discard(each) for each in state.queue if each.trigger is Trigger.RETRY]
    state = _with_queue_after(state, actions).state
    state, follow_up = _with_queue_after(state, _follow_up(job, state, event, now))
    actions += follow_up
    if job.stop_when and state.is_loaded and (counts_as.is_run or counts_as.is_success):
        actions.append(d.CheckGoal())
    return Decision(state, actions)


def _is_trial(job: Job, run: Run) -> bool:
    return run.trigger is Trigger.HAND and not job.is_loop


def _with_progress(state: JobState, progress: d.Progress, is_failure: bool) -> JobState:
    failures = is_failure if progress.failures is None else progress.failures
    return state._replace(
        failures=(0 if progress.has_passed else state.failures) + failures,
        idle=(0 if progress.has_changed else state.idle) + progress.idle,
    )


def _work_is_over(job: Job, state: JobState, progress: d.Progress) -> Halt | None:
    if progress.is_list_done:
        return Halt(EndCause.TASKS_DONE, f"no task is left in {job.tasks} ({job.spell('tasks')})")
    usual = MAX_IDLE_BACK_TO_BACK if job.every == 0 else 0
    if 0 < (usual if job.max_idle is None else job.max_idle) <= state.idle:
        idle = f"{count(state.idle, 'run')} in a row changed nothing ({job.spell('max_idle')})"
        return Halt(EndCause.MAX_IDLE, idle)
    return None


def _counted(job: Job, state: JobState, run: Run, counts_as: Meaning, now: float) -> JobState:
    state = state._replace(
        runs=state.runs + counts_as.is_run, cost=state.cost + (run.cost_usd or 0)
    )
    if counts_as.is_success:
        return state._replace(failures=0, setbacks=0, not_before=0)
    if not counts_as.is_setback:
        return state
    # A cron line and a script's interval are promises of times, and a failed script costs nothing.
    backs_off = job.every == 0 or (job.every and job.type is JobType.CLAUDE)
    return state._replace(
        setbacks=state.setbacks + 1,
        not_before=now + back_off(state.setbacks + 1) if backs_off else 0,
    )


def _limit_reached(job: Job, state: JobState, run: Run, counts_as: Meaning) -> Halt | None:
    is_signed_out = run.outcome is Outcome.AUTH and state.runs == 1
    is_stuck = job.attended and (is_signed_out or run.cause is Cause.STARTUP_DIALOG)
    if is_stuck or run.cause in _NEEDS_PERSON:
        return Halt(EndCause.NEEDS_PERSON, f"only a person can help: {run.reason}")
    if counts_as.is_failure and 0 < job.max_failures <= state.failures:
        failures = f"{count(state.failures, 'failure')} in a row ({job.spell('max_failures')})"
        return Halt(EndCause.MAX_FAILURES, f"{failures}: {run.reason}")
    if is_spent(job, state.cost):
        return Halt(EndCause.MAX_COST, f"{job.spell('max_cost')} is reached")
    if job.max_runs and state.runs >= job.max_runs:
        return Halt(EndCause.MAX_RUNS, f"{job.spell('max_runs')} is reached")
    return None


def _hold_changes(job: Job, event: d.RunEnded, now: float) -> list[Action]:
    run, verdict = event.run, event.verdict
    hold = Hold(hold_end(run.resets_at, now), run.reason, Outcome.LIMITED, resets_at=run.resets_at)
    if verdict.on_credits:
        return [d.SetHold(hold._replace(reason=PLAN_IS_FULL, credits=True))]
    if run.outcome is Outcome.LIMITED:
        met_by = [model_key(job)] if verdict.limited_model else []
        return [d.SetHold(hold._replace(model=verdict.limited_model, met_by=met_by))]
    if run.outcome is Outcome.AUTH and not event.hold:
        return [d.SetHold(Hold(now + SIGN_IN_RETRY, run.reason, Outcome.AUTH))]
    return [d.LiftHold(run.started_at, run.model or "")] if verdict.finished and run.tokens else []


def _follow_up(job: Job, state: JobState, event: d.RunEnded, now: float) -> list[Action]:
    """Queue the run that comes of this one: a retry, the same work again, or simply the next."""
    run, attempt = event.run, event.run.attempt
    if will_retry(job, run):
        start, attempt = now + retry_wait(job, attempt), attempt + 1
    elif not state.is_loaded or run.outcome is Outcome.SKIPPED:
        return []
    elif run.outcome is Outcome.LIMITED and not run.event:
        start = now + back_off(state.setbacks)  # the hold has it wait longer, unless it is lifted
    elif meaning(job, run.cause).sets_hold:  # the hold has it wait, ahead of any later event
        start = min(each.started_at for each in [run, *state.queue]) - 1
    elif event.lost_inner_loop or job.every == 0:
        return [] if state.queue else [d.Enqueue(_timed_run(job, None, now))]
    else:
        return []
    waiting = (each for each in state.queue if each.trigger is not Trigger.HAND)
    if not run.event and (stand_in := next(waiting, None)):
        return [d.Enqueue(replace(stand_in, attempt=attempt), stand_in)]
    return [d.Enqueue(_again(job, run, start, attempt))]


def _again(job: Job, run: Run, start: float, attempt: int) -> Run:
    return Run.of(job, Trigger.RETRY, start, due_at=run.due_at, event=run.event, attempt=attempt)


def _worker_freed(job: Job, state: JobState, now: float) -> Decision:
    if job.from_end or job.every == 0:
        state = state._replace(anchor=now, seen=now)
    if not state.queue and _is_out_of_time(job, state, now):
        return _halt(state, _until(job, is_early=now <= deadline(job, state)))
    return Decision(state, [])


def _is_out_of_time(job: Job, state: JobState, now: float) -> bool:
    due = job.timetable.after(state.seen, state.anchor) if job.timetable else None
    return max(now, due if due and not job.events else 0) > deadline(job, state)


def _until(job: Job, is_early: bool = False) -> Halt:
    reason = f"{job.spell('until')} is reached"
    return Halt(EndCause.UNTIL, f"{reason} before another run can start" if is_early else reason)


def _halt(state: JobState, halt: Halt, before: list[Action] | None = None) -> Decision:
    if state.halt:
        return Decision(state, before or [])
    cancelled = [_cancel(run, halt) for run in state.queue]
    actions = [*(before or []), *cancelled, d.Announce(halt)]
    return Decision(state._replace(halt=halt, queue=()), actions)


def _cancel(run: Run, halt: Halt) -> Action:
    """Whoever asked for a run has its id, and a failure is told only once it has no retry left."""
    is_awaited = run.trigger.is_asked_for or run.attempt > 1
    if halt.cause.is_finish and not is_awaited:
        return d.Discard(run)
    return d.Skip(run, Cause.PAUSED, f"paused: {halt.reason}")


def _with_queue_after(state: JobState, actions: list[Action]) -> Decision:
    """The decision to take these actions, with the queue as they leave it."""
    gone = {action.run for action in actions if isinstance(action, d.Skip | d.Discard)}
    added = [action for action in actions if isinstance(action, d.Enqueue)]
    gone |= {action.replaces for action in added if action.replaces}
    queue = [run for run in state.queue if run not in gone] + [action.run for action in added]
    queue.sort(key=lambda run: run.started_at)
    return Decision(state._replace(queue=tuple(queue)), actions)
