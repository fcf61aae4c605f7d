"""How the daemon itself is doing: the pulse that it leaves, and what others read from that."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

from claude_cron.model.times import format_duration
from claude_cron.store.pulse import Pulse, read_pulse
from claude_cron.system.installation import Installation
from claude_cron.system.reactor import LONGEST_SLEEP
from claude_cron.system.service_watchdog import ServiceWatchdog

LATEST_PULSE = 2 * LONGEST_SLEEP
JUST_BOOTED = 300
_RESTART_ME = 75  # the service manager restarts a daemon that exits with a failure
_RESTART = "run `claude-cron service install` again, or end it and run `claude-cron start`"


class Vitals:
    def __init__(self, base: Path, log: Callable[[str], None]) -> None:
        self._base, self._log = base, log
        self._watchdog, self._installation = ServiceWatchdog(), Installation.current()
        self._change = ""
        earlier = read_pulse(base)
        self.earlier_at = earlier.at if earlier else 0  # the last daemon's last pulse
        self._has_rebooted = bool(earlier and earlier.age < 0)
        self._last_run_id = earlier.last_run_id if earlier else 0
        if earlier and self._has_rebooted and not earlier.is_last:
            # A power cut can take the last runs from any history, so only an empty one is lost.
            self._last_run_id = min(self._last_run_id, 1)
        self.beat()

    @property
    def has_just_booted(self) -> bool:
        return self._has_rebooted and time.monotonic() < JUST_BOOTED

    def note_history(self, last_run_id: int) -> None:
        self._last_run_id = last_run_id

    def expect_history_loss(self) -> None:
        """Until that has been dealt with, by us or the next daemon, no history is complete."""
        self._last_run_id = sys.maxsize

    def knows_more_than(self, last_run_id: int) -> bool:
        """Whether we, or the daemon before us, have seen a later run than that."""
        return self._last_run_id > last_run_id

    def beat(self, trouble: str = "", is_last: bool = False) -> None:
        self._watchdog.feed()
        clocks, last_id = (time.time(), time.monotonic()), self._last_run_id
        Pulse(os.getpid(), *clocks, last_id, trouble, is_last, self._installation).write(self._base)

    def check(self) -> None:
        """To be called each minute. A service ends here if its installation has changed."""
        before, self._change = self._change, self._installation.change
        if self._change and self._watchdog.is_service:
            # Its workers finish by themselves, and the next daemon carries on from the queue.
            self._log(f"claude-cron was {self._change}; ending, for the service to start anew")
            raise SystemExit(_RESTART_ME)
        if self._change and self._change != before:
            self._log(f"claude-cron was {self._change} since this daemon started; restart it")


def daemon_trouble(base: Path, pid: int) -> str | None:
    """What is wrong with the daemon that holds the lock, and what to do about it."""
    pulse, daemon = read_pulse(base), f"The daemon (process {pid})"
    if not pulse or pulse.pid != pid:
        return f"{daemon} leaves no pulse, so it is from before an upgrade; {_RESTART}."
    if pulse.age > LATEST_PULSE:
        since = format_duration(pulse.age)
        return f"{daemon} has been stuck for {since}, so nothing runs; `kill -9 {pid}` ends it."
    if change := pulse.installation.change:
        return f"{daemon} runs from an installation that has been {change} since; {_RESTART}."
    return f"{daemon} {pulse.trouble}, so it starts no job." if pulse.trouble else None
