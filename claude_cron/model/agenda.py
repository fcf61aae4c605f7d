"""What to do about the due times that have passed: run the latest, or own up to missing it."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from claude_cron.model.run import ON_TIME
from claude_cron.model.schedule import Schedule

LISTED = 50  # missed times that get a record each; older ones share one
MOST_COUNTED = 10_000


class Plan(NamedTuple):
    run: float | None
    missed: list[tuple[float, int]]  # each time, and for how many in a row it stands


def plan(schedule: Schedule, anchor: float, seen: float, now: float, catch_up: float) -> Plan:
    """For the times after `seen`, up to now."""
    times = list(islice(_between(schedule, anchor, seen, now), MOST_COUNTED))
    if len(times) == MOST_COUNTED:  # too many to go through: skip to the last few
        spans = (60 * 4**n for n in range(20))
        recent = (list(_between(schedule, anchor, max(times[-1], now - s), now)) for s in spans)
        times += next(filter(None, recent), [])
    run = times.pop() if times and now - times[-1] <= max(catch_up, ON_TIME) else None
    older, listed = times[:-LISTED], times[-LISTED:]
    shared = [(older[0], len(older))] if older else []
    return Plan(run, shared + [(due, 1) for due in listed])


def _between(schedule: Schedule, anchor: float, after: float, until: float) -> Iterator[float]:
    while (due := schedule.after(after, anchor)) is not None and due <= until:
        yield (after := due)
