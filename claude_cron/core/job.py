"""A job: what to run, when, and under which limits. Each option is declared here, once."""

from dataclasses import dataclass, field, fields
from enum import Flag, auto
from typing import Any, NamedTuple

from claude_cron.core import kinds
from claude_cron.core.kinds import ContextSize, Kind

PERMISSION_MODES = (
    "default",
    "manual",
    "acceptEdits",
    "plan",
    "auto",
    "dontAsk",
    "bypassPermissions",
)


class Scope(Flag):
    """Where an option can be given."""

    RUN = auto()
    RESTART = auto()
    RESET = auto()  # `clear` and `compact`
    LOOP = RESTART | RESET
    COMMANDS = RUN | LOOP


class Option(NamedTuple):
    kind: Kind
    help: str
    scope: Scope


def option(default: Any, kind: Kind, help: str, scope: Scope = Scope.COMMANDS) -> Any:
    return field(default=default, metadata={"option": Option(kind, help, scope)})


@dataclass(kw_only=True, eq=False, repr=False)
class Job:
    prompt: str
    mode: str = "restart"
    every: float | None = None
    claude_args: tuple[str, ...] = ()

    name: str = option("", kinds.text("NAME"), "What to call it in the history.")
    workdir: str = option(
        ".", kinds.text("DIR"), "The folder to work in. Default: the current one."
    )
    model: str | None = option(None, kinds.text("MODEL"), "The model, such as sonnet or opus.")
    permission_mode: str | None = option(
        None,
        kinds.choice(*PERMISSION_MODES),
        f"Claude Code's permission mode: {', '.join(PERMISSION_MODES)}.",
    )
    allowed_tools: tuple[str, ...] = option(
        (),
        kinds.TOOLS,
        "Tools that need no permission, such as 'Edit,Bash(git *)'. Unless a permission mode is "
        "given too, whatever else would need permission is refused.",
    )
    claude: str = option("claude", kinds.text("PATH"), "The claude program, or a wrapper for it.")

    from_end: bool = option(
        False, kinds.FLAG, "Count each interval from the end of the run before.", Scope.LOOP
    )
    max_runs: int | None = option(None, kinds.COUNT, "Stop after this many runs.", Scope.LOOP)
    until: str | None = option(
        None,
        kinds.MOMENT,
        "Start no run after this: 06:30, a duration, or a date and time.",
        Scope.LOOP,
    )
    stop_when: str | None = option(
        None, kinds.text("CMD"), "Stop once this command succeeds after a run.", Scope.LOOP
    )
    max_cost: float | None = option(
        None, kinds.DOLLARS, "Stop once Claude Code's cost estimate adds up to this.", Scope.LOOP
    )
    max_failures: int = option(
        3, kinds.COUNT, "Stop after this many failures in a row. Default: 3.", Scope.LOOP
    )
    max_context: ContextSize | None = option(
        None,
        kinds.CONTEXT_SIZE,
        "Reset early when the context grows past this: 60% or 120k.",
        Scope.LOOP,
    )

    verify: str | None = option(
        None, kinds.text("CMD"), "A run is ok only if this command then succeeds."
    )
    timeout: float | None = option(
        None, kinds.DURATION, "End a run that takes longer. Default: no limit."
    )
    stall_timeout: float = option(
        1800, kinds.INTERVAL, "End a run in which nothing progresses this long. Default: 30m."
    )
    ask_timeout: float = option(
        120, kinds.DURATION, "How long a person at the terminal has to answer. Default: 2m."
    )
    keep_processes: bool = option(
        False, kinds.FLAG, "Let the processes that a run detached live on, such as a server."
    )
    idle_seconds: float = 5


OPTIONS: dict[str, Option] = {f.name: f.metadata["option"] for f in fields(Job) if f.metadata}
