"""The app's schedules: five cron fields, in local time."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import pairwise, takewhile

from cronsim import CronSim, CronSimError

_EPOCH = datetime(2001, 1, 1)  # any would do


def check(expression: str) -> None:
    if len(expression.split()) != 5:
        raise ValueError('needs five fields, such as "40 6 * * 1-5"')
    try:
        if not next_start(expression, _EPOCH):
            raise ValueError("never comes due")
    except CronSimError as error:
        raise ValueError(f"is not a schedule ({str(error).lower()})") from None


def next_start(expression: str, after: datetime) -> datetime | None:
    return next(CronSim(expression, after), None)


def starts_weekly(expression: str) -> bool:
    """Whether no more than a week ever passes between two of its days."""
    end = _EPOCH + timedelta(days=4 * 366)
    days = [_EPOCH, *_days(expression, _EPOCH, end), end]
    return all(later - day <= timedelta(days=7) for day, later in pairwise(days))


def starts_in_week(expression: str, first: datetime) -> Iterator[tuple[int, int, int]]:
    """The weekday, hour and minute of each start in the seven days from `first`."""
    parsed = CronSim(expression, first)
    for day in _days(expression, first, first + timedelta(days=7)):
        yield from ((day.weekday(), h, m) for h in parsed.hours for m in parsed.minutes)


def _days(expression: str, after: datetime, until: datetime) -> Iterator[datetime]:
    midnights = CronSim(" ".join(["0", "0", *expression.split()[2:]]), after)
    return takewhile(lambda day: day <= until, midnights)
