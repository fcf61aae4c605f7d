"""The record of one run, as it is stored and printed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from claude_cron.core.outcome import Outcome, Verdict
from claude_cron.core.times import iso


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
    def total(cls, usages: Iterable[Sequence[int]]) -> "Usage":
        return cls(*map(sum, zip(*usages, strict=True)))


class ToolCall(NamedTuple):
    name: str
    detail: str
    started_at: float
    duration_s: float | None = None
    result: str = "unfinished"  # or ok, error, denied


@dataclass(kw_only=True, eq=False, repr=False)
class Run:
    id: int | None = None
    job: str
    number: int = 1
    workdir: str = ""
    started_at: float
    duration_s: float = 0
    outcome: Outcome = Outcome.RUNNING
    reason: str = ""
    answer: str = ""
    screen: str = ""
    resets_at: float | None = None
    usage: Usage = field(default_factory=Usage)
    cost_usd: float | None = None
    tools: list[ToolCall] = field(default_factory=list)
    claude_version: str | None = None
    session_id: str | None = None
    transcript: str | None = None  # where Claude Code wrote it
    owner: str = ""  # the lease of the process that ran it

    @property
    def tokens(self) -> int:
        return self.usage.tokens

    def conclude(self, verdict: Verdict, now: float) -> None:
        self.outcome, self.reason, self.answer = verdict.outcome, verdict.reason, verdict.answer
        self.screen, self.resets_at = verdict.screen, verdict.resets_at
        self.duration_s = now - self.started_at

    def as_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "job": self.job,
            "run": self.number,
            "outcome": self.outcome,
            "reason": self.reason,
            "answer": self.answer,
            "started_at": iso(self.started_at),
            "duration_s": round(self.duration_s, 3),
            "session_id": self.session_id,
            "tokens": self.tokens,
            "usage": self.usage._asdict(),
            "cost_usd": self.cost_usd,
            "tools": [call._asdict() | {"started_at": iso(call.started_at)} for call in self.tools],
            "resets_at": iso(self.resets_at) if self.resets_at else None,
            "screen": self.screen or None,
            "claude_version": self.claude_version,
            "workdir": self.workdir,
        }
