"""When a job is due. A schedule is one question: what is the first time after this one?"""

import math
import re
from collections.abc import Iterator
from datetime import datetime, tzinfo
from functools import lru_cache
from itertools import islice
from typing import NamedTuple, Protocol

from claude_cron.model.times import format_duration, parse_duration, parse_moment, parse_zone

MOST_COUNTED = 10_000  # due times that have passed
MOST_LISTED = 50  # of those, how many get a record each
_NICKNAMES = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_EXAMPLE = 'write it like "15 7 * * mon", @daily or "@every 10m"'


class Schedule(Protocol):
    def after(self, moment: float, anchor: float) -> float | None:
        """`anchor` is when the job was first seen, from which intervals count."""

    @property
    def words(self) -> str: ...

    @property
    def zone(self) -> tzinfo | None: ...


class Every(NamedTuple):
    seconds: float
    zone: tzinfo | None = None
    start: str | None = None

    def after(self, moment: float, anchor: float) -> float:
        if self.start:
            anchor = parse_moment(self.start, anchor, self.zone) - self.seconds
        passed = max(math.floor((moment - anchor + 1e-4) / self.seconds), 0)
        return anchor + (passed + 1) * self.seconds

    @property
    def words(self) -> str:
        return f"Every {format_duration(self.seconds)}"


class BackToBack(Every):
    """Each run is followed at once by the next. These times only matter after one is skipped."""

    @property
    def words(self) -> str:
        return "Back to back"


BACK_TO_BACK = BackToBack(5)


class Once(NamedTuple):
    text: str
    zone: tzinfo | None

    def after(self, moment: float, anchor: float) -> float | None:
        due = parse_moment(self.text, anchor, self.zone)
        return due if due > moment else None

    @property
    def words(self) -> str:
        return f"Once, at {self.text}"


class Cron(NamedTuple):
    fields: str  # from the minute on
    second_field: str
    seconds: tuple[int, ...]
    zone: tzinfo
    both_days: bool  # a + before the weekday: the day of the month has to match as well

    def after(self, moment: float, anchor: float = 0) -> float | None:
        from cronsim import CronSim

        # The seconds are added here: cronsim would fire a fixed time twice when clocks go back.
        start = datetime.fromtimestamp(moment // 60 * 60 - 1, self.zone)
        minutes = CronSim(self.fields, start)
        minutes.day_and |= self.both_days
        for minute in minutes:
            for second in self.seconds:
                if (due := minute.timestamp() + second) > moment:
                    return due
        return None

    @property
    def words(self) -> str:
        from cronsim import CronSim

        expression = f"{self.second_field} {self.fields}".removeprefix("0 ")
        words = CronSim(expression, datetime(2000, 1, 1)).explain()
        return " if it's on ".join(words.rsplit(" and on ", 1)) if self.both_days else words


def times_between(schedule: Schedule, anchor: float, after: float, until: float) -> list[float]:
    """The due times after one moment, up to another. Of very many, those in the middle are lost."""

    def times_after(moment: float) -> Iterator[float]:
        while (due := schedule.after(moment, anchor)) is not None and due <= until:
            yield (moment := due)

    times = list(islice(times_after(after), MOST_COUNTED))
    if len(times) == MOST_COUNTED:  # look back from the end, ever further, for the last few
        starts = (max(times[-1], until - 60 * 4**n) for n in range(20))
        times += next(filter(None, (list(times_after(start)) for start in starts)), [])
    return times


def grouped(times: list[float]) -> list[tuple[float, int]]:
    """The records for times that did not run: each a time, and for how many it stands."""
    older, listed = times[:-MOST_LISTED], times[-MOST_LISTED:]
    shared = [(older[0], len(older))] if older else []
    return shared + [(due, 1) for due in listed]


@lru_cache(maxsize=4096)
def parse_schedule(text: str, timezone: str | None = None) -> Schedule:
    text = text.strip()
    if prefix := re.match(r"(?:CRON_)?TZ=(\S*)\s*", text):
        if timezone and timezone != prefix[1]:
            raise ValueError(f"names {prefix[1]}, but `timezone` says {timezone}; keep one")
        timezone, text = prefix[1], text[prefix.end() :]
    zone = parse_zone(timezone)
    if text.lower().startswith("@every"):
        return Every(max(int(parse_duration(text[6:])), 1), zone)
    fields = _NICKNAMES.get(text.lower(), text).replace("?", "*").split()
    if len(fields) not in (5, 6) or len(text) > 1000:
        raise ValueError(f"{text[:100]!r} is not five or six fields; {_EXAMPLE}")
    return _cron(fields if len(fields) == 6 else ["0", *fields], zone)


def _cron(fields: list[str], zone: tzinfo) -> Cron:
    from cronsim import CronSim, CronSimError

    # A step restricts the day, so that day and weekday are ORed, and a week ends on Saturday.
    second, minute, hour, day, month, weekday = fields
    both_days, weekday = weekday.startswith("+"), weekday.removeprefix("+")
    day = re.sub(r"^\*/(?!1$)", "1-31/", day)
    weekday = re.sub(r"^\*/(?!1$)", "0-6/", weekday)
    weekday = re.sub(r"(^|,)([0-6]|[a-zA-Z]{3})/", r"\1\2-6/", weekday)
    rest = " ".join([minute, hour, day, month, weekday])
    try:
        seconds = CronSim(f"{second} {rest}", datetime(2000, 1, 1)).seconds
    except CronSimError as error:
        field = str(error).removeprefix("Bad ")
        raise ValueError(f"has an impossible {field}; {_EXAMPLE}") from None
    return Cron(rest, second, tuple(sorted(seconds)), zone, both_days)
