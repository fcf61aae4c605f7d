"""The hours of the day in which runs may start."""

import re
from datetime import datetime, time, timedelta, tzinfo
from typing import Any, NamedTuple

from claude_cron.model.times import parse_clock


class Window(NamedTuple):
    opens: time
    closes: time

    @classmethod
    def parse(cls, value: Any) -> Window:
        parts = re.split(r"[-–]", str(value).replace("24:00", "00:00"))
        opens, closes = map(parse_clock, parts) if len(parts) == 2 else (None, None)
        if opens is None or closes is None or opens == closes:
            raise ValueError(f'{value!r} is not two times of day; write it like "22:00-06:30"')
        return cls(opens, closes)

    def __str__(self) -> str:
        return f"{self.opens:%H:%M}-{self.closes:%H:%M}"

    def next_open(self, now: float, zone: tzinfo | None) -> float:
        """When the window next opens, or `now` if it is open."""
        local = datetime.fromtimestamp(now, zone)
        started, not_ended = self.opens <= local.time(), local.time() < self.closes
        if (started and not_ended) if self.opens < self.closes else (started or not_ended):
            return now
        day = local + timedelta(days=1) if started else local
        return datetime.combine(day, self.opens, zone).replace(fold=local.fold).timestamp()
