"""The record of one run, as it is stored and printed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any, NamedTuple

from claude_cron.model.changes import Changes
from claude_cron.model.job import LOOP_PREFIX, Job
from claude_cron.model.outcome import Cause, Outcome, Verdict
from claude_cron.model.text import one_line
from claude_cron.model.times import iso

ON_TIME = 60  # seconds after its due time
MOST_WARNINGS = 20  # a /loop can fire for days within one run


def pid_of(owner: str) -> int:
    """The process that a lease belongs to, or 0 for none."""
    return int(owner.partition("-")[0] or 0)


class Usage(NamedTuple):
    """Tokens, by kind."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    @property
    def tokens(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write

    @classmethod
    def total(cls, usages: Iterable[Sequence[int]]) -> Usage:
        return cls(*map(sum, zip(*usages, strict=True)))


class Trigger(StrEnum):
    """What has started a run."""

    HAND = auto()  # `run`, `exec`, or MCP with `override_conditions`
    REQUEST = auto()  # MCP, within the job's limits
    LOOP = auto()
    SCHEDULE = auto()
    RETRY = auto()
    WATCH = auto()
    HOOK = auto()
    AFTER = auto()
    CCRON = auto()  # the last run that ccron has on file, which `status` shows

    @property
    def is_asked_for(self) -> bool:
        return self in (Trigger.HAND, Trigger.REQUEST)


class CallResult(StrEnum):
    UNFINISHED = auto()
    OK = auto()
    ERROR = auto()
    DENIED = auto()


class ToolCall(NamedTuple):
    name: str
    detail: str
    started_at: float
    duration_s: float | None = None
    result: CallResult = CallResult.UNFINISHED


@dataclass(kw_only=True, eq=False, repr=False)
class Run:
    id: int | None = None
    job: str
    job_key: str = ""  # see Job.key; for a job file, it is the name
    number: int = 1
    workdir: str = ""
    worked_in: str = ""  # if Claude went elsewhere, as into a worktree
    trigger: Trigger = Trigger.HAND
    due_at: float | None = None
    event: dict[str, str] = field(default_factory=dict)  # what its trigger saw
    attempt: int = 1
    repeats: int = 1  # how many due times that did not run this record stands for
    started_at: float
    duration_s: float = 0
    outcome: Outcome = Outcome.RUNNING
    cause: Cause | None = None  # None until it is over, or waits for a hold
    reason: str = ""
    warnings: list[str] = field(default_factory=list)
    exit_code: int | None = None  # of a script
    answer: str = ""
    summary: str = ""
    changes: Changes | None = None  # None outside a repository
    work: str = ""  # what became of those in a worktree: kept, set_aside or interrupted
    halt_message: str = ""  # says so, if its failure has stopped the loop or the job
    screen: str = ""
    resets_at: float | None = None
    usage: Usage = field(default_factory=Usage)
    cost_usd: float | None = None
    tools: list[ToolCall] = field(default_factory=list)
    model: str | None = None  # the one that gave the last reply
    claude_version: str | None = None
    session_id: str | None = None
    transcript: str | None = None  # where Claude Code wrote it
    owner: str = ""  # the lease of the process that ran it

    def __post_init__(self) -> None:
        self.job_key = self.job_key or self.job

    @classmethod
    def of(cls, job: Job, trigger: Trigger, started_at: float, **more: Any) -> Run:
        more |= {"job": job.name, "job_key": job.key, "workdir": job.workdir}
        return cls(trigger=trigger, started_at=started_at, **more)

    @property
    def is_of_loop(self) -> bool:
        return self.job_key.startswith(LOOP_PREFIX)

    @property
    def is_timed(self) -> bool:
        return self.trigger in (Trigger.SCHEDULE, Trigger.LOOP)

    @property
    def is_over(self) -> bool:
        return self.outcome not in (Outcome.QUEUED, Outcome.RUNNING)

    @property
    def tokens(self) -> int:
        return self.usage.tokens

    @property
    def late(self) -> bool:
        return self.started_at - (self.due_at or self.started_at) > ON_TIME

    @property
    def ended_at(self) -> float:
        return self.started_at + self.duration_s

    @property
    def changes_in_words(self) -> str:
        """Such as `2 files +31 −0, kept`. Empty if it has changed nothing."""
        if self.changes is None or self.changes.is_empty:
            return ""
        return ", ".join(filter(None, [self.changes.words, self.work.replace("_", " ")]))

    def warn(self, warning: str) -> None:
        if warning not in self.warnings and len(self.warnings) < MOST_WARNINGS:
            self.warnings.append(warning)

    def conclude(self, verdict: Verdict, now: float, redact: Callable[[str], str]) -> None:
        self.outcome, self.cause = verdict.outcome, verdict.cause
        self.resets_at, self.exit_code = verdict.resets_at, verdict.exit_code
        self.duration_s = now - self.started_at
        self.reason, self.answer = redact(verdict.reason), redact(verdict.answer)
        self.screen = redact(verdict.screen)
        self.worked_in = self.worked_in or verdict.folder
        for warning in verdict.warnings:
            self.warn(warning)
        self.warnings = [redact(warning) for warning in self.warnings]
        self.tools = [call._replace(detail=redact(call.detail)) for call in self.tools]
        gist = redact(self.summary).strip() or self.answer.strip().partition("\n")[0]
        self.summary = one_line(gist, 80)

    def as_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "job": self.job,
            "run": self.number,
            "outcome": self.outcome,
            "cause": self.cause,
            "reason": self.reason,
            "warnings": self.warnings,
            "answer": self.answer,
            "summary": self.summary,
            "changes": self.changes and self.changes.as_json(),
            "work": self.work or None,
            "trigger": self.trigger,
            "due_at": iso(self.due_at) if self.due_at else None,
            "late": self.late,
            "attempt": self.attempt,
            "repeats": self.repeats,
            "started_at": iso(self.started_at),
            "duration_s": round(self.duration_s, 3),
            "session_id": self.session_id,
            "tokens": self.tokens,
            "usage": self.usage._asdict(),
            "cost_usd": self.cost_usd,
            "tools": [call._asdict() | {"started_at": iso(call.started_at)} for call in self.tools],
            "resets_at": iso(self.resets_at) if self.resets_at else None,
            "screen": self.screen or None,
            "model": self.model,
            "claude_version": self.claude_version,
            "workdir": self.worked_in or self.workdir,
        }
