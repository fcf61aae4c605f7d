"""What is known of a job between its runs, and the record of why it runs no more."""

from enum import StrEnum, auto
from typing import Any, NamedTuple

from claude_cron.model.job import LOOP_PREFIX
from claude_cron.model.run import Run
from claude_cron.model.times import iso


class EndCause(StrEnum):
    """Why a loop has ended, or a job has paused itself. The words are stored and printed."""

    MAX_RUNS = auto()
    MAX_COST = auto()
    UNTIL = auto()
    STOP_WHEN = auto()
    MAX_IDLE = auto()
    TASKS_DONE = auto()
    MAX_FAILURES = auto()
    NEEDS_PERSON = auto()
    USER = auto()  # `claude-cron stop`
    TERMINAL = auto()  # Ctrl+C, or a closed pipe: its user is there, and needs no notification
    SIGNAL = auto()
    CUT_OFF = auto()

    @property
    def is_finish(self) -> bool:
        """Whether the job has come to an end that its user had set for it."""
        troubles = EndCause.MAX_FAILURES, EndCause.NEEDS_PERSON, EndCause.CUT_OFF
        return not (self in troubles or self.is_stop)

    @property
    def is_stop(self) -> bool:
        """Whether the loop was told from outside to end."""
        return self in (EndCause.USER, EndCause.TERMINAL, EndCause.SIGNAL)


class Halt(NamedTuple):
    cause: EndCause
    reason: str  # for people, with the flag or field as they wrote it


class JobState(NamedTuple):
    """The defaults are those of a job that has never been loaded."""

    timing: str = ""  # the fields that say when it runs, as JSON
    anchor: float = 0  # its intervals count from here
    seen: float = 0  # all due times up to here are dealt with
    digest: int = 0  # of its file; the counts below start again when that changes
    until: str | None = None  # the option as it was last loaded
    since: float = 0  # a relative `until` counts from here
    runs: int = 0
    cost: float = 0
    failures: int = 0  # in a row
    setbacks: int = 0  # in a row, with outages and usage limits
    idle: int = 0  # runs in a row that have changed nothing
    not_before: float = 0  # the end of its back-off
    halt: Halt | None = None
    queue: tuple[Run, ...] = ()  # its runs that wait, the longest-waiting first

    @property
    def is_loaded(self) -> bool:
        """False for `run`, and for a job file that no daemon has seen. Nothing is counted then."""
        return bool(self.timing)

    @property
    def is_finished(self) -> bool:
        return self.halt is not None and self.halt.cause.is_finish


class Ending(NamedTuple):
    """The record of a halt. It is not a run, and `history` does not list it."""

    job: str
    job_key: str
    workdir: str
    owner: str  # the lease of the process that recorded it
    at: float
    cause: EndCause
    reason: str

    @property
    def is_of_loop(self) -> bool:
        return self.job_key.startswith(LOOP_PREFIX)

    @property
    def sentence(self) -> str:
        if self.is_of_loop:
            return f"{self.job} in {self.workdir} has ended: {self.reason}"
        return f"{self.job} is {why_paused(self.reason, self.job)}"

    def as_json(self) -> dict[str, Any]:
        return {
            "job": self.job,
            "loop": self.is_of_loop,
            "workdir": self.workdir,
            "ended_at": iso(self.at),
            "cause": self.cause,
            "reason": self.reason,
        }


def why_paused(reason: str, job: str) -> str:
    return f"paused: {reason}; `claude-cron unpause {job}` resumes it"
