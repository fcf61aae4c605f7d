"""The facts of one turn, from which its verdict is drawn."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple


class ApiError(NamedTuple):
    kind: str  # Claude Code's broad word for it, such as rate_limit
    message: str
    code: str = ""  # its narrow one, in newer releases
    status: int | None = None
    resets_at: float | None = None
    limited_model: str = ""


class Denial(NamedTuple):
    """A tool call that was refused, with what Claude Code says of the refusal."""

    tool: str
    given: dict[str, Any]
    kind: str = ""  # such as automode-blocked
    code: str = ""  # such as rule:userSettings
    words: str = ""  # what the model was told
    hook_asked: bool = False  # a PreToolUse hook wanted a person's consent
    in_plan_mode: bool = False


class Goal(NamedTuple):
    """The state of a `/goal`."""

    met: bool = False
    impossible: bool = False
    reason: str = ""  # its judge's
    judge_error: str = ""


@dataclass
class TurnFacts:
    # How far the turn has got.
    rows: int = 0
    complete: bool = False  # its last row is one that a turn can end on
    more_may_come: bool = False
    stop_hooks_recorded: bool = False  # for the model's last message
    refusing: bool = False  # we have pressed Esc at a question, and are about to say why

    # What went in.
    prompts: list[str] = field(default_factory=list)  # by the transcript
    submitted: list[str] = field(default_factory=list)  # by a hook
    was_typed: bool = False  # a prompt came from the keyboard, not from a schedule
    is_persons: bool = False  # the person at the terminal started it, so it is no run's
    last_request_at: float = 0
    person_typed: bool = False
    unknown_command: str = ""
    command_error: str = ""
    ran_command: bool = False  # Claude Code has answered a slash command by itself

    # What the model did.
    worked: bool = False  # it has said or done something
    acted: bool = False  # a tool that does more than read has succeeded
    worktree: str | None = None  # where that last happened, unless in the job's own folder
    started_loop: bool = False
    wanted_wakeup: bool = False
    mcp_call_failed: bool = False
    denials: list[Denial] = field(default_factory=list)
    earlier_answer: str = ""  # what it wrote before a closing call to one of our own tools
    answer: str | None = None
    own_answer: str | None = None  # what it had answered when a task that is not the job's fired

    # How it ended.
    model_ended: bool = False
    ending: str = ""  # Claude Code's own word for it, if it gives one
    interrupted: bool = False
    hook_ending: str = ""  # a sentence on the hook that ended the turn or refused the prompt
    stop_blocked: str | None = None  # the words of a Stop hook that the model has not answered
    goal: Goal | None = None
    error: ApiError | None = None
    subagent_errors: dict[str, ApiError] = field(default_factory=dict)
    will_continue: bool = False  # by itself, when the usage limit resets
    warnings: list[str] = field(default_factory=list)

    @property
    def whole_answer(self) -> str:
        if self.own_answer is not None:
            return self.own_answer
        return "\n\n".join(filter(None, [self.earlier_answer, self.answer]))
