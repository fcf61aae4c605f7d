"""The clocks of a machine that sleeps and travels."""

import time

from claude_cron.model.schedule import parse_schedule
from claude_cron.model.times import CLOCK_SLACK

_LATEST_WAKE_UP = 10  # a busy machine can end a wait this much too late
_suspended = 0.0


def awake_time() -> float:
    """Seconds on a clock that stands still while the machine sleeps or this process is frozen."""
    return time.monotonic() - _suspended


def note_wait(asked: float, took: float) -> None:
    """The monotonic clock leaves out sleep, but not SIGSTOP or a paused virtual machine.

    Those show as a wait that ends far too late.
    """
    global _suspended
    if took > asked + _LATEST_WAKE_UP:
        _suspended += took


class Stopwatch:
    """Tells how much of the time since its start was slept."""

    def __init__(self) -> None:
        self._started_at, self._awake_at_start = time.time(), awake_time()

    @property
    def awake(self) -> float:
        return awake_time() - self._awake_at_start

    @property
    def now_without_sleep(self) -> float:
        return self._started_at + self.awake

    @property
    def slept(self) -> float:
        return time.time() - self.now_without_sleep


class ClockWatch:
    def __init__(self, latest: float = 0) -> None:
        self._latest = latest

    def set_back_by(self, now: float) -> float:
        """How far the clock has gone back since it was last read, or 0."""
        by, self._latest = self._latest - now, now
        return by if by > CLOCK_SLACK else 0


def refresh_zone() -> bool:
    """Take on the system's time zone, which a process otherwise reads only once. True if new."""
    before = time.tzname, time.timezone, time.altzone
    time.tzset()
    if has_changed := (time.tzname, time.timezone, time.altzone) != before:
        parse_schedule.cache_clear()
    return has_changed
