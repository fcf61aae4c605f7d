"""The app's schedules: five cron fields, on the wall clock."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from claude_cron.model.schedule import parse_schedule

_EPOCH = datetime(2001, 1, 1)  # any would do


def check(expression: str) -> None:
    if len(expression.split()) != 5 or "@" in expression:
        raise ValueError('needs five fields, such as "40 6 * * 1-5"')
    try:
        first = next_start(expression, _EPOCH)
    except ValueError as error:  # its examples are of forms that only our jobs take
        raise ValueError(str(error).partition(";")[0]) from None
    if not first:
        raise ValueError("never comes due")


def next_start(expression: str, after: datetime) -> datetime | None:
    due = parse_schedule(expression, "UTC").after(after.replace(tzinfo=UTC).timestamp(), 0)
    return None if due is None else datetime.fromtimestamp(due, UTC).replace(tzinfo=None)


def starts_weekly(expression: str) -> bool:
    """Whether the schedule never goes more than a week without a start."""
    end = _EPOCH + timedelta(days=4 * 366)
    days = [_EPOCH, *_days(expression, _EPOCH, end), end]
    return all(later - day <= timedelta(days=7) for day, later in pairwise(days))


def starts_in_week(expression: str, first: datetime) -> Iterator[tuple[int, int, int]]:
    """The weekday, hour and minute of each start in the seven days after `first`."""
    daily = " ".join([*expression.split()[:2], "* * *"])
    times = list(_starts(daily, _EPOCH, _EPOCH + timedelta(days=1)))
    for day in _days(expression, first, first + timedelta(days=7)):
        yield from ((day.weekday(), time.hour, time.minute) for time in times)


def _days(expression: str, after: datetime, until: datetime) -> Iterator[datetime]:
    return _starts(" ".join(["0 0", *expression.split()[2:]]), after, until)


def _starts(expression: str, after: datetime, until: datetime) -> Iterator[datetime]:
    while (start := next_start(expression, after)) and start <= until:
        yield start
        after = start
