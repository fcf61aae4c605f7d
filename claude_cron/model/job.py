"""A job: what to run, when, and under which limits. Each option is declared here, once."""

from dataclasses import dataclass, fields
from datetime import tzinfo

from claude_cron.model import parsers
from claude_cron.model.hook_filter import HookFilter
from claude_cron.model.options import (
    PERMISSION_MODES,
    Backoff,
    DriverName,
    Expand,
    JobType,
    Mode,
    Option,
    Scope,
    file_field,
    flag_name,
    option,
)
from claude_cron.model.parsers import ContextSize
from claude_cron.model.schedule import BACK_TO_BACK, Every, Once, Schedule, parse_schedule
from claude_cron.model.target import Target
from claude_cron.model.times import parse_zone
from claude_cron.model.window import Window

LOOP_PREFIX = "loop/"  # starts a loop's key; no job file can have a slash in its name


@dataclass(kw_only=True, eq=False, repr=False, slots=True)
class Job:
    prompt: str
    loop_id: str = ""  # empty for a job file
    attended: bool = False  # a person has just started it, so it fails where it would wait for one
    script_may_stall: bool = True  # silence ends a script only if `stall_timeout` is stated

    # What
    name: str = option("", parsers.text("NAME"), "What to call it in the history.", Scope.COMMANDS)
    title: str = file_field(
        "", parsers.text("TEXT"), "Its name as a task, if not that of its file."
    )
    description: str = file_field("", parsers.text("TEXT"), "What the job is for.")
    type: JobType = file_field(
        JobType.CLAUDE,
        parsers.choice(*JobType),
        "Whether the body is a prompt, or a script for bash (or its own #! line). Default: claude.",
    )
    workdir: str = option(".", parsers.text("DIR"), "The folder to work in.")
    env: dict[str, str] = file_field({}, parsers.VARIABLES, "Environment variables to add.")
    secrets: tuple[str, ...] = file_field(
        (), parsers.NAMES, "Variables to take from the base directory's .env, and to redact."
    )
    expand: Expand = file_field(
        Expand.ALL,
        parsers.choice(*Expand),
        "Fill in the prompt's commands and variables, only its variables, or none. Default: all.",
    )

    # When
    schedule: str | None = file_field(
        None,
        parsers.text("CRON"),
        "Five cron fields, six with leading seconds, @daily and its kin, or @every 10m.",
    )
    every: float | None = file_field(
        None, parsers.PERIOD, "An interval, instead of a schedule. 0 is back to back."
    )
    start: str | None = file_field(
        None, parsers.MOMENT, "With `every`: the first time. Default: after one interval."
    )
    run_at_once: bool = file_field(
        False,
        parsers.FLAG,
        "With `every`: also run as soon as the job is loaded. Default: as for `queue`.",
    )
    queue: bool = file_field(
        False,
        parsers.FLAG,
        "Have a time wait, not be skipped, if it comes during a run or outside the window. "
        "Default: true with clear, compact or `every: 0`.",
    )
    at: str | None = file_field(None, parsers.MOMENT, "Run once, at this date and time.")
    timezone: str | None = file_field(None, parsers.ZONE, "Such as Europe/Oslo. Default: local.")
    from_end: bool = option(
        False, parsers.FLAG, "Count each interval from the end of the run before.", Scope.REPEATED
    )
    catch_up: float = file_field(
        parsers.CATCH_UP,
        parsers.CATCH_UP_WINDOW,
        "The latest missed time runs once, if it is no older than this. Default: 12h.",
    )
    watch: tuple[str, ...] = file_field(
        (),
        parsers.GLOBS,
        'Run when these files change, such as "src/**/*.ts". A ! leaves some out.',
    )
    hook: HookFilter | None = file_field(
        None,
        parsers.HOOK,
        "Run on an event in your own Claude Code, such as {event: PostToolUse, tools: [Edit]}.",
    )
    after: tuple[str, ...] = file_field((), parsers.JOBS, "Run once all these jobs have succeeded.")
    after_any: tuple[str, ...] = file_field((), parsers.JOBS, "Run when one of these succeeds.")
    after_failure: tuple[str, ...] = file_field(
        (), parsers.JOBS, "Run when one of these has failed, and has no retry left."
    )
    debounce: float | None = file_field(
        None,
        parsers.LIMIT,
        "Gather events until there is none for this long. Default: 0.5s for `watch`, else 0.",
    )
    enabled: bool = file_field(True, parsers.FLAG, "With false, the job runs only by hand.")
    enabled_if: tuple[str, ...] = file_field(
        (), parsers.COMMANDS, "Commands that all have to succeed, or else the time is skipped."
    )
    skip_holidays: str | None = file_field(
        None, parsers.REGION, "Skip the public holidays of a region, such as US, GB or DE-BY."
    )
    when_changed: str | None = option(
        None,
        parsers.text("CMD"),
        "Run only if this command's output differs from that at the last successful run. The "
        "prompt may use {{previous}} and {{current}}.",
    )
    window: Window | None = option(
        None, parsers.WINDOW, "Start runs only in these hours, such as 22:00-06:30.", Scope.REPEATED
    )
    max_usage: float | None = option(
        None,
        parsers.PERCENT,
        "Hold runs while the plan's five-hour or weekly window is fuller than this.",
        Scope.REPEATED,
    )
    max_cost_per_day: float | None = option(
        None, parsers.DOLLARS, "Hold runs until midnight once they have cost this.", Scope.REPEATED
    )

    # With which Claude
    mode: Mode = file_field(
        Mode.RESTART,
        parsers.choice(*Mode),
        "A fresh Claude for each run, or one that is cleared or compacted. Default: restart.",
    )
    driver: DriverName = option(
        DriverName.TUI,
        parsers.choice(*DriverName),
        "Drive the interactive TUI, or use `claude -p`. Default: tui.",
        Scope.RUN | Scope.RESTART | Scope.FILE,
    )
    model: str | None = option(None, parsers.text("MODEL"), "The model, such as sonnet or opus.")
    permission_mode: str | None = option(
        None,
        parsers.choice(*PERMISSION_MODES),
        f"Claude Code's permission mode: {', '.join(PERMISSION_MODES)}.",
    )
    allowed_tools: tuple[str, ...] = option(
        (),
        parsers.TOOLS,
        "Tools that need no permission, such as 'Edit,Bash(git *)'. Unless a permission mode is "
        "given too, whatever else would need permission is refused.",
    )
    use_credits: bool = option(
        False,
        parsers.FLAG,
        "Let usage credits pay, past the plan's limits and for fast mode. Default: wait instead.",
    )
    claude: str = option("claude", parsers.text("PATH"), "The claude program, or a wrapper for it.")
    claude_args: tuple[str, ...] = file_field((), parsers.WORDS, "More arguments for claude.")
    manage_jobs: bool = file_field(
        False, parsers.FLAG, "Let its runs use the tools of `claude-cron mcp`. Default: false."
    )
    ask_summary: bool = file_field(
        True, parsers.FLAG, "Ask Claude for a one-line summary of each run. Default: true."
    )
    memory: int = option(0, parsers.AMOUNT, "How many log records to remember. Default: 0, off.")
    memory_initial_records: int | None = option(
        None, parsers.AMOUNT, "How many of them go into the prompt. Default: up to 10."
    )
    max_context: ContextSize | None = option(
        None,
        parsers.CONTEXT_SIZE,
        "Reset early when the context grows past this: 60% or 120k.",
        Scope.REPEATED,
    )

    # How a run ends
    verify: str | None = option(
        None, parsers.text("CMD"), "A run is ok only if this command then succeeds."
    )
    fix_attempts: int | None = option(
        None,
        parsers.AMOUNT,
        "How often Claude gets a failed check's output, to mend its work. Default: 1 with a "
        "worktree, else 0.",
    )
    timeout: float | None = option(
        None, parsers.LIMIT, "End a run that takes longer. Default: no limit."
    )
    max_run_cost: float | None = option(
        None,
        parsers.DOLLARS,
        "End a run in mid-turn once Claude Code's cost estimate reaches this.",
    )
    stall_timeout: float = option(
        1800,
        parsers.INTERVAL,
        "End a Claude that makes no progress this long, or a script that prints nothing. "
        "Default: 30m, but no limit for a script.",
    )
    idle_seconds: float = file_field(
        5, parsers.INTERVAL, "With no better signal, a screen this still ends a turn. Default: 5s."
    )
    ask_timeout: float = option(
        120, parsers.LIMIT, "How long a person at the terminal has to answer. Default: 2m."
    )
    keep_processes: bool = option(
        False, parsers.FLAG, "Let the processes that a run detached live on, such as a server."
    )
    retries: int = option(0, parsers.AMOUNT, "How often to try a failed run again. Default: 0.")
    retry_delay: float = option(
        5, parsers.INTERVAL, "The wait before the first retry; it then grows. Default: 5s."
    )
    retry_backoff: Backoff = option(
        Backoff.EXPONENTIAL,
        parsers.choice(*Backoff),
        "Whether that wait doubles, or grows by its first length. Default: exponential.",
    )
    retry_max_delay: float = option(
        900, parsers.INTERVAL, "The longest wait for a retry. Default: 15m."
    )
    retry_on: str = option(
        "any", parsers.choice("any", "failed", "timeout"), "Which outcome is retried. Default: any."
    )

    # What becomes of its work
    worktree: bool = option(
        False,
        parsers.FLAG,
        "Work in a git worktree and branch of its own. Commit what passes, and set the rest aside.",
    )
    setup: str | None = option(
        None, parsers.text("CMD"), "Prepares a new worktree, and runs again when it is changed."
    )
    protect: tuple[str, ...] = option(
        (), parsers.PROTECTED, "A run in the worktree fails if it changes one of these files."
    )
    tasks: str | None = option(
        None, parsers.text("FILE"), "Give each run the first unticked item of this Markdown list."
    )
    maximize: str | None = option(
        None,
        parsers.text("CMD"),
        "Keep work only if the last number that this prints is the highest so far.",
    )
    minimize: str | None = option(
        None,
        parsers.text("CMD"),
        "Keep work only if the last number that this prints is the lowest so far.",
    )

    # Who hears of it
    notify: tuple[Target, ...] | None = option(
        None,
        parsers.TARGETS,
        "Where to send results and failures: an Apprise URL, {webhook: URL}, {run: CMD} or "
        "{file: PATH}. Default: those in config.yaml, which `defaults` stands for.",
    )
    heartbeat: str | None = option(
        None,
        parsers.HEARTBEAT,
        "Ping this at start, success and failure, as healthchecks.io expects.",
    )

    # When to stop
    max_runs: int | None = option(None, parsers.COUNT, "Stop after this many runs.", Scope.REPEATED)
    until: str | None = option(
        None,
        parsers.MOMENT,
        "Start no run after this: 06:30, a duration, or a date and time.",
        Scope.REPEATED,
    )
    stop_when: str | None = option(
        None, parsers.text("CMD"), "Stop once this command succeeds.", Scope.REPEATED
    )
    max_cost: float | None = option(
        None,
        parsers.DOLLARS,
        "Stop once Claude Code's cost estimate adds up to this.",
        Scope.REPEATED,
    )
    max_idle: int | None = option(
        None,
        parsers.AMOUNT,
        "Stop after this many runs in a row that change nothing; 0 is never. Default: 3 for "
        "back-to-back runs in a repository, else 0.",
        Scope.REPEATED,
    )
    max_failures: int = option(
        3,
        parsers.AMOUNT,
        "Stop after this many failures in a row; 0 is never. Default: 3, but 0 for a shell job "
        "without a schedule.",
        Scope.REPEATED,
    )

    @property
    def key(self) -> str:
        """What its state is stored under. Several loops can share a name, but never a key."""
        return LOOP_PREFIX + self.loop_id if self.loop_id else self.name

    @property
    def is_loop(self) -> bool:
        """Whether it was made from a command's flags, `run` included, and so has no file."""
        return bool(self.loop_id)

    @property
    def is_single_run(self) -> bool:
        """Whether it was made from the flags of `run`."""
        return self.is_loop and self.every is None

    @property
    def is_continuous(self) -> bool:
        """Whether it lives in a process or runs back to back, and so has to be set going."""
        return self.mode is not Mode.RESTART or self.every == 0

    @property
    def has_run_tools(self) -> bool:
        """Whether its Claude gets our MCP server, for the summary and the memory."""
        return self.type is JobType.CLAUDE and (self.ask_summary or self.memory > 0)

    @property
    def has_tui(self) -> bool:
        return self.type is JobType.CLAUDE and self.driver is DriverName.TUI

    @property
    def most_fixes(self) -> int:
        if self.fix_attempts is None:
            return 1 if self.worktree and self.type is JobType.CLAUDE else 0
        return self.fix_attempts

    @property
    def metric(self) -> str | None:
        return self.maximize or self.minimize

    @property
    def judges_each_turn(self) -> bool:
        """Whether each fire of a /loop is checked, instead of the whole run at its end."""
        return bool(self.worktree or self.tasks or self.fix_attempts or self.max_idle)

    @property
    def zone(self) -> tzinfo | None:
        """The time zone of its schedule, window and `until`. None is local time."""
        if self.schedule:
            return parse_schedule(self.schedule, self.timezone).zone
        return parse_zone(self.timezone) if self.timezone else None

    @property
    def timetable(self) -> Schedule | None:
        if self.schedule:
            return parse_schedule(self.schedule, self.timezone)
        zone = self.zone
        if self.every == 0:
            return BACK_TO_BACK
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

    def is_outside_window(self, moment: float) -> bool:
        return self.window is not None and self.window.next_open(moment, self.zone) > moment

    def next_start(self, moment: float, anchor: float) -> float | None:
        """The first due time after that moment which the window lets through."""
        for _ in range(1000):  # a schedule and a window may never meet
            due = self.timetable.after(moment, anchor) if self.timetable else None
            opens = self.window.next_open(due, self.zone) if due and self.window else due
            if opens is None or opens == due or self.queue:
                return opens
            moment = opens - 0.001
        return None

    def spell(self, key: str) -> str:
        """An option's name, as the user wrote it."""
        return flag_name(key) if self.is_loop else f"`{key}`"


OPTIONS: dict[str, Option] = {f.name: f.metadata["option"] for f in fields(Job) if f.metadata}
