"""The history, held against what really happened. Each check yields its violations."""

from collections import Counter, defaultdict
from itertools import pairwise

from tests.soak.model import UNFINISHED

NEVER_STARTED = "queued", "skipped", "missed"


def work(runs, log):
    """One job's records, against the log of whoever served it."""
    started = sorted(
        (run for run in runs if run.outcome not in NEVER_STARTED), key=lambda run: run.started_at
    )
    exchanges = defaultdict(list)
    for exchange in log:
        earlier = [run for run in started if run.started_at <= exchange.at]
        if earlier:
            exchanges[earlier[-1].id].append(exchange)
        else:
            yield f"unrecorded: {exchange.job} was at work before its first run"
    for run in started:
        yield from _one_run(run, exchanges[run.id])
    for before, run in pairwise(started):
        if run.started_at < before.started_at + before.duration_s:
            yield f"duplicate: {_name(run)} overlaps run {before.id}"


def due_times(runs, state, interval):
    """Each of a job's times has one record, or is counted in one, and is done once at most."""
    due = int(state.seen // interval - state.anchor // interval)
    timed = [run for run in runs if run.trigger == "schedule"]
    if (recorded := sum(run.repeats for run in timed)) != due:
        yield f"unaccounted: {runs[0].job} had {due} due times, and its records tell of {recorded}"
    done = [run for run in runs if run.outcome == "ok"]
    for what, some in ("recorded", timed), ("done", done):
        for moment, times in Counter(run.due_at for run in some).items():
            if times > 1:
                yield f"duplicate: {runs[0].job}'s time {moment:.0f} was {what} {times} times"


def ticks(runs, printed):
    """A loop's ticks may collapse, but its runs count up, and are on record as it printed them."""
    if [run.outcome for run in runs] != [run["outcome"] for run in printed]:
        yield f"unaccounted: the history of {runs[0].job} is not what that loop printed"
    counted = [run.number for run in runs if run.outcome != "limited"]
    if counted != list(range(1, len(counted) + 1)):
        yield f"unaccounted: the runs of {runs[0].job} have the numbers {counted}"


def _one_run(run, exchanges):
    if (prompts := sum(exchange.prompts for exchange in exchanges)) > 1:
        yield f"duplicate: {_name(run)} had {prompts} prompts served"
    if run.outcome == "running":
        yield f"unaccounted: {_name(run)} has no outcome"
    if run.outcome != "ok":
        return
    is_answer = (run.answer or run.warnings) and not run.answer.startswith(UNFINISHED)
    if not (prompts and is_answer and run.answer == exchanges[-1].answer):
        yield f"false ok: {_name(run)} has the answer {run.answer!r}, after {exchanges}"
    for exchange in exchanges:
        if exchange.flaw:
            yield f"false ok: {_name(run)} {exchange.flaw}"
        if exchange.tool in ("Agent", "ScheduleWakeup") and not run.warnings:
            yield f"unwarned: {_name(run)} says nothing of its failed {exchange.tool}"


def _name(run):
    return f"run {run.id} ({run.job})"
