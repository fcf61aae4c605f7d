"""How a run can end."""

from enum import StrEnum
from typing import NamedTuple

from claude_cron.core.times import format_duration


class Outcome(StrEnum):
    OK = "ok"
    FAILED = "failed"
    DENIED = "denied"
    BLOCKED = "blocked"
    AUTH = "auth"
    LIMITED = "limited"
    TIMEOUT = "timeout"
    STOPPED = "stopped"
    # Of a job's due times that did not run:
    SKIPPED = "skipped"
    MISSED = "missed"
    # And of runs that are not over:
    QUEUED = "queued"
    RUNNING = "running"

    @property
    def exit_status(self) -> int:
        return _EXIT_STATUS[self]


_EXIT_STATUS = {
    Outcome.OK: 0,
    Outcome.SKIPPED: 0,
    Outcome.FAILED: 1,
    Outcome.DENIED: 77,
    Outcome.BLOCKED: 77,
    Outcome.AUTH: 77,
    Outcome.LIMITED: 75,
    Outcome.TIMEOUT: 124,
    Outcome.STOPPED: 130,
}


class Verdict(NamedTuple):
    outcome: Outcome
    reason: str
    answer: str = ""
    screen: str = ""  # what Claude Code showed, where that explains the outcome
    resets_at: float | None = None
    transient: bool = False  # an outage, which passes by itself
    at_startup: bool = False

    @property
    def finished(self) -> bool:
        """Whether Claude came to the end of its work."""
        return self.outcome in (Outcome.OK, Outcome.DENIED)

    @property
    def is_failure(self) -> bool:
        """Whether it counts toward `max_failures`."""
        failures = Outcome.FAILED, Outcome.BLOCKED, Outcome.AUTH, Outcome.TIMEOUT
        return self.outcome in failures and not self.transient


def out_of_time(limit: float) -> Verdict:
    reason = f"not finished after {format_duration(limit)}; raise --timeout or ask for less"
    return Verdict(Outcome.TIMEOUT, reason)
