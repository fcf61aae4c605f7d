"""The clocks of a machine that sleeps and travels."""

import time

from claude_cron.model.schedule import parse_schedule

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
    def now_without_sleep(self) -> float:
        return self._started_at + awake_time() - self._awake_at_start

    @property
    def slept(self) -> float:
        return time.time() - self.now_without_sleep


def refresh_zone() -> bool:
    """Take on the system's time zone, which a process otherwise reads only once. True if new."""
    before = time.tzname, time.timezone, time.altzone
    time.tzset()
    if has_changed := (time.tzname, time.timezone, time.altzone) != before:
        parse_schedule.cache_clear()
    return has_changed
