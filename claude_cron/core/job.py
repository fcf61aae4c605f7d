"""A job: what to run, when, and under which limits. Each option is declared here, once."""

from dataclasses import dataclass, field, fields
from datetime import tzinfo
from enum import Flag, auto
from typing import Any, NamedTuple

from claude_cron.core import kinds
from claude_cron.core.hook_filter import HookFilter
from claude_cron.core.kinds import ContextSize, Kind
from claude_cron.core.schedule import Every, Once, Schedule, parse_schedule
from claude_cron.core.target import Target
from claude_cron.core.times import parse_zone
from claude_cron.core.window import Window

PERMISSION_MODES = (
    "default",
    "manual",
    "acceptEdits",
    "plan",
    "auto",
    "dontAsk",
    "bypassPermissions",
)
PAYERS = {
    "CLAUDE_CODE_USE_BEDROCK": "your Amazon Bedrock account pays",
    "CLAUDE_CODE_USE_VERTEX": "your Google Cloud account pays",
    "CLAUDE_CODE_USE_FOUNDRY": "your Microsoft Foundry account pays",
    "ANTHROPIC_AUTH_TOKEN": "the token in ANTHROPIC_AUTH_TOKEN pays, not your plan",
    "ANTHROPIC_API_KEY": "the API key in ANTHROPIC_API_KEY pays, not your plan",
}
ACCOUNT_VARIABLES = {*PAYERS, "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CONFIG_DIR"}


class Scope(Flag):
    """Where an option can be given."""

    RUN = auto()
    RESTART = auto()
    RESET = auto()  # `clear` and `compact`
    FILE = auto()
    COMMANDS = RUN | RESTART | RESET
    REPEATED = RESTART | RESET | FILE
    ANYWHERE = COMMANDS | FILE


class Option(NamedTuple):
    kind: Kind
    help: str
    scope: Scope


def option(default: Any, kind: Kind, help: str, scope: Scope = Scope.ANYWHERE) -> Any:
    metadata = {"option": Option(kind, help, scope)}
    if isinstance(default, dict):
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


def file_field(default: Any, kind: Kind, help: str) -> Any:
    return option(default, kind, help, Scope.FILE)


@dataclass(kw_only=True, eq=False, repr=False, slots=True)
class Job:
    prompt: str
    from_flags: bool = False
    idle_seconds: float = 5

    # What
    name: str = option("", kinds.text("NAME"), "What to call it in the history.", Scope.COMMANDS)
    title: str = file_field("", kinds.text("TEXT"), "Its name as a task, if not that of its file.")
    description: str = file_field("", kinds.text("TEXT"), "What the job is for.")
    type: str = file_field(
        "claude",
        kinds.choice("claude", "shell"),
        "Whether the body is a prompt, or a script for bash (or its own #! line). Default: claude.",
    )
    workdir: str = option(".", kinds.text("DIR"), "The folder to work in.")
    env: dict[str, str] = file_field({}, kinds.VARIABLES, "Environment variables to add.")
    secrets: tuple[str, ...] = file_field(
        (), kinds.NAMES, "Variables to take from the base directory's .env, and to redact."
    )

    # When
    schedule: str | None = file_field(
        None,
        kinds.text("CRON"),
        "Five cron fields, six with leading seconds, @daily and its kin, or @every 10m.",
    )
    every: float | None = file_field(None, kinds.INTERVAL, "An interval, instead of a schedule.")
    start: str | None = file_field(
        None, kinds.MOMENT, "With `every`: the first time. Default: after one interval."
    )
    at: str | None = file_field(None, kinds.MOMENT, "Run once, at this date and time.")
    timezone: str | None = file_field(None, kinds.ZONE, "Such as Europe/Oslo. Default: local.")
    from_end: bool = option(
        False, kinds.FLAG, "Count each interval from the end of the run before.", Scope.REPEATED
    )
    catch_up: float = file_field(
        kinds.CATCH_UP,
        kinds.CATCH_UP_WINDOW,
        "The latest missed time runs once, if it is no older than this. Default: 12h.",
    )
    watch: tuple[str, ...] = file_field(
        (), kinds.GLOBS, 'Run when these files change, such as "src/**/*.ts". A ! leaves some out.'
    )
    hook: HookFilter | None = file_field(
        None,
        kinds.HOOK,
        "Run on an event in your own Claude Code, such as {event: PostToolUse, tools: [Edit]}.",
    )
    after: tuple[str, ...] = file_field((), kinds.JOBS, "Run once all these jobs have succeeded.")
    after_any: tuple[str, ...] = file_field((), kinds.JOBS, "Run when one of these succeeds.")
    after_failure: tuple[str, ...] = file_field(
        (), kinds.JOBS, "Run when one of these has failed, and has no retry left."
    )
    debounce: float | None = file_field(
        None,
        kinds.LIMIT,
        "Gather events until there is none for this long. Default: 0.5s for `watch`, else 0.",
    )
    enabled: bool = file_field(True, kinds.FLAG, "With false, the job runs only by hand.")
    enabled_if: tuple[str, ...] = file_field(
        (), kinds.COMMANDS, "Commands that all have to succeed, or else the time is skipped."
    )
    skip_holidays: str | None = file_field(
        None, kinds.REGION, "Skip the public holidays of a region, such as US, GB or DE-BY."
    )
    when_changed: str | None = option(
        None,
        kinds.text("CMD"),
        "Run only if this command's output differs from that at the last successful run. The "
        "prompt may use {{previous}} and {{current}}.",
    )
    window: Window | None = option(
        None, kinds.WINDOW, "Start runs only in these hours, such as 22:00-06:30.", Scope.REPEATED
    )
    max_usage: float | None = option(
        None,
        kinds.PERCENT,
        "Hold runs while the plan's five-hour or weekly window is fuller than this.",
        Scope.REPEATED,
    )
    max_cost_per_day: float | None = option(
        None, kinds.DOLLARS, "Hold runs until midnight once they have cost this.", Scope.REPEATED
    )

    # With which Claude
    mode: str = file_field(
        "restart",
        kinds.choice("restart", "clear", "compact"),
        "A fresh Claude for each run, or one that is cleared or compacted. Default: restart.",
    )
    driver: str = option(
        "tui",
        kinds.choice("tui", "print"),
        "Drive the interactive TUI, or use `claude -p`. Default: tui.",
        Scope.RUN | Scope.RESTART | Scope.FILE,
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
    use_credits: bool = option(
        False,
        kinds.FLAG,
        "Let usage credits pay, past the plan's limits and for fast mode. Default: wait instead.",
    )
    claude: str = option("claude", kinds.text("PATH"), "The claude program, or a wrapper for it.")
    claude_args: tuple[str, ...] = file_field((), kinds.WORDS, "More arguments for claude.")
    manage_jobs: bool = file_field(
        False, kinds.FLAG, "Let its runs use the tools of `claude-cron mcp`. Default: false."
    )
    memory: int = file_field(0, kinds.AMOUNT, "How many log records to remember. Default: 0, off.")
    memory_initial_records: int | None = file_field(
        None, kinds.AMOUNT, "How many of them go into the prompt. Default: up to 10."
    )
    max_context: ContextSize | None = option(
        None,
        kinds.CONTEXT_SIZE,
        "Reset early when the context grows past this: 60% or 120k.",
        Scope.REPEATED,
    )

    # How a run ends
    verify: str | None = option(
        None, kinds.text("CMD"), "A run is ok only if this command then succeeds."
    )
    timeout: float | None = option(
        None, kinds.LIMIT, "End a run that takes longer. Default: no limit."
    )
    max_run_cost: float | None = option(
        None, kinds.DOLLARS, "End a run in mid-turn once Claude Code's cost estimate reaches this."
    )
    stall_timeout: float = option(
        1800, kinds.INTERVAL, "End a Claude that makes no progress this long. Default: 30m."
    )
    ask_timeout: float = option(
        120, kinds.LIMIT, "How long a person at the terminal has to answer. Default: 2m."
    )
    keep_processes: bool = option(
        False, kinds.FLAG, "Let the processes that a run detached live on, such as a server."
    )
    retries: int = file_field(0, kinds.AMOUNT, "How often to try a failed run again. Default: 0.")
    retry_delay: float = file_field(
        5, kinds.INTERVAL, "The wait before the first retry; it then grows. Default: 5s."
    )
    retry_backoff: str = file_field(
        "exponential",
        kinds.choice("exponential", "linear"),
        "Whether that wait doubles, or grows by `retry_delay`. Default: exponential.",
    )
    retry_max_delay: float = file_field(900, kinds.INTERVAL, "The longest wait. Default: 15m.")
    retry_on: str = file_field(
        "any", kinds.choice("any", "failed", "timeout"), "Which outcome is retried. Default: any."
    )

    # Who hears of it
    notify: tuple[Target, ...] | None = option(
        None,
        kinds.TARGETS,
        "Where to send results and failures: an Apprise URL, {webhook: URL}, {run: CMD} or "
        "{file: PATH}. Default: those in config.yaml, which `defaults` stands for.",
    )
    heartbeat: str | None = option(
        None,
        kinds.HEARTBEAT,
        "Ping this at start, success and failure, as healthchecks.io expects.",
    )

    # When to stop
    max_runs: int | None = option(None, kinds.COUNT, "Stop after this many runs.", Scope.REPEATED)
    until: str | None = option(
        None,
        kinds.MOMENT,
        "Start no run after this: 06:30, a duration, or a date and time.",
        Scope.REPEATED,
    )
    stop_when: str | None = option(
        None, kinds.text("CMD"), "Stop once this command succeeds after a run.", Scope.REPEATED
    )
    max_cost: float | None = option(
        None,
        kinds.DOLLARS,
        "Stop once Claude Code's cost estimate adds up to this.",
        Scope.REPEATED,
    )
    max_failures: int = option(
        3,
        kinds.AMOUNT,
        "Stop after this many failures in a row; 0 is never. Default: 3, but 0 for a shell job "
        "without a schedule.",
        Scope.REPEATED,
    )

    @property
    def zone(self) -> tzinfo | None:
        """None is local time."""
        if self.schedule:
            return parse_schedule(self.schedule, self.timezone).zone
        return parse_zone(self.timezone) if self.timezone else None

    @property
    def timetable(self) -> Schedule | None:
        if self.schedule:
            return parse_schedule(self.schedule, self.timezone)
        zone = self.zone
        if self.every:
            return Every(self.every, zone, self.start)
        return Once(self.at, zone) if self.at else None

    @property
    def parents(self) -> tuple[str, ...]:
        return *self.after, *self.after_any, *self.after_failure

    @property
    def events(self) -> list[str]:
        """What starts it other than the time, in words."""
        ways = {
            "on changes to {}": ", ".join(glob for glob in self.watch if glob[0] != "!"),
            "on {}": self.hook and self.hook.event,
            "after {}": " and ".join(self.after),
            "after {} succeeds": " or ".join(self.after_any),
            "after {} fails": " or ".join(self.after_failure),
        }
        return [form.format(what) for form, what in ways.items() if what]

    @property
    def when(self) -> str:
        words = "; ".join([*([self.timetable.words] if self.timetable else []), *self.events])
        return words[:1].upper() + words[1:] or "It runs only by hand"

    @property
    def shares_account(self) -> bool:
        """Whether a limit or a lapsed sign-in that another job has met applies to this one too."""
        return self.type == "claude" and not ACCOUNT_VARIABLES & {*self.env, *self.secrets}

    def next_start(self, moment: float, anchor: float) -> float | None:
        """The first due time after that moment which the window lets through."""
        for _ in range(1000):  # a schedule and a window may never meet
            due = self.timetable.after(moment, anchor) if self.timetable else None
            opens = self.window.next_open(due, self.zone) if due and self.window else due
            if opens is None or opens == due or self.mode != "restart":
                return opens
            moment = opens - 0.001
        return None

    def spell(self, key: str) -> str:
        """An option's name, as the user wrote it."""
        return f"--{key.replace('_', '-')}" if self.from_flags else f"`{key}`"


OPTIONS: dict[str, Option] = {f.name: f.metadata["option"] for f in fields(Job) if f.metadata}
