"""How a run can end: its outcome, and the cause of that."""

from enum import StrEnum
from typing import NamedTuple, Self

from claude_cron.model.job import Job
from claude_cron.model.times import format_duration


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


RETRYABLE = Outcome.FAILED, Outcome.TIMEOUT


class Cause(StrEnum):
    """Why a run ended as it did. Programs go by this, and `reason` is only for people.

    The words are stored and printed, so a released one never changes. docs/outcomes.md explains
    each of them.
    """

    outcome: Outcome

    def __new__(cls, word: str, outcome: Outcome = Outcome.FAILED) -> Self:
        cause = str.__new__(cls, word)
        cause._value_, cause.outcome = word, outcome
        return cause

    FINISHED = "finished", Outcome.OK
    VERIFIED = "verified", Outcome.OK
    LOOP_ALIVE = "loop_alive", Outcome.OK
    NO_GAIN = "no_gain", Outcome.OK

    SETUP = "setup", Outcome.FAILED
    PROBE = "probe", Outcome.FAILED
    PROMPT_ALTERED = "prompt_altered", Outcome.FAILED
    COMMAND = "command", Outcome.FAILED
    MCP_SERVER = "mcp_server", Outcome.FAILED
    HOOK = "hook", Outcome.FAILED
    GOAL = "goal", Outcome.FAILED
    UNFINISHED = "unfinished", Outcome.FAILED
    API_ERROR = "api_error", Outcome.FAILED
    OUTAGE = "outage", Outcome.FAILED
    DISK_FULL = "disk_full", Outcome.FAILED
    CRASH = "crash", Outcome.FAILED
    CUT_OFF = "cut_off", Outcome.FAILED
    SCRIPT = "script", Outcome.FAILED
    VERIFY = "verify", Outcome.FAILED
    PROTECTED = "protected", Outcome.FAILED
    METRIC = "metric", Outcome.FAILED
    COMMIT = "commit", Outcome.FAILED
    NO_CHANGE = "no_change", Outcome.FAILED
    BROKEN_CHECK = "broken_check", Outcome.FAILED
    UNSAVED = "unsaved", Outcome.FAILED
    RUN_COST = "run_cost", Outcome.FAILED
    UNKNOWN = "unknown", Outcome.FAILED

    NOT_ALLOWED = "not_allowed", Outcome.DENIED
    DENY_RULE = "deny_rule", Outcome.DENIED
    ASK_RULE = "ask_rule", Outcome.DENIED
    HOOK_REFUSAL = "hook_refusal", Outcome.DENIED
    PROTECTED_PATH = "protected_path", Outcome.DENIED
    MANAGED_SETTINGS = "managed_settings", Outcome.DENIED
    CLASSIFIER = "classifier", Outcome.DENIED
    PLAN_MODE = "plan_mode", Outcome.DENIED
    QUESTION = "question", Outcome.DENIED

    STARTUP_DIALOG = "startup_dialog", Outcome.BLOCKED
    DIALOG = "dialog", Outcome.BLOCKED

    SIGNED_OUT = "signed_out", Outcome.AUTH
    ACCOUNT = "account", Outcome.AUTH

    USAGE_LIMIT = "usage_limit", Outcome.LIMITED
    MODEL_LIMIT = "model_limit", Outcome.LIMITED
    CREDITS = "credits", Outcome.LIMITED
    NO_CREDIT = "no_credit", Outcome.LIMITED

    TIMEOUT = "timeout", Outcome.TIMEOUT
    STALLED = "stalled", Outcome.TIMEOUT
    NO_START = "no_start", Outcome.TIMEOUT

    USER = "user", Outcome.STOPPED
    SIGNAL = "signal", Outcome.STOPPED

    UNCHANGED = "unchanged", Outcome.SKIPPED
    GATE = "gate", Outcome.SKIPPED
    BROKEN_GATE = "broken_gate", Outcome.SKIPPED
    NO_TASKS = "no_tasks", Outcome.SKIPPED
    HOLIDAY = "holiday", Outcome.SKIPPED
    WINDOW = "window", Outcome.SKIPPED
    HELD = "held", Outcome.SKIPPED
    OVERLAP = "overlap", Outcome.SKIPPED
    STUCK = "stuck", Outcome.SKIPPED
    PAUSED = "paused", Outcome.SKIPPED
    CANCELLED = "cancelled", Outcome.SKIPPED
    CYCLE = "cycle", Outcome.SKIPPED
    SLOW_PATTERN = "slow_pattern", Outcome.SKIPPED
    SLOW_FOLDER = "slow_folder", Outcome.SKIPPED

    DOWNTIME = "downtime", Outcome.MISSED
    WAITED_TOO_LONG = "waited_too_long", Outcome.MISSED
    BROKEN_FILE = "broken_file", Outcome.MISSED
    WORKER_CRASH = "worker_crash", Outcome.MISSED
    HISTORY_LOST = "history_lost", Outcome.MISSED


# These skips show that something is wrong, so they are told as failures are.
TROUBLED_SKIPS = Cause.STUCK, Cause.CYCLE, Cause.SLOW_PATTERN, Cause.SLOW_FOLDER


class Verdict(NamedTuple):
    """The judgement of a turn, or of a whole run."""

    cause: Cause
    reason: str  # a sentence for the user: what happened, and what to do about it
    answer: str = ""
    screen: str = ""  # what Claude Code showed, where that explains the outcome
    resets_at: float | None = None
    limited_model: str = ""  # such as opus, if the limit is only that family's
    on_credits: bool = False  # the plan is used up until `resets_at`, and usage credits pay
    exit_code: int | None = None  # of a script
    warnings: tuple[str, ...] = ()
    acted: bool = False  # a tool that does more than read has succeeded
    folder: str = ""  # where Claude worked

    @property
    def outcome(self) -> Outcome:
        return self.cause.outcome

    @property
    def finished(self) -> bool:
        """Whether Claude came to the end of its work."""
        return self.outcome in (Outcome.OK, Outcome.DENIED)

    @property
    def transient(self) -> bool:
        """Whether the trouble passes by itself."""
        return self.cause in (Cause.OUTAGE, Cause.DISK_FULL)


def out_of_time(job: Job) -> Verdict:
    reason = f"not finished after {format_duration(job.timeout or 0)}"
    return Verdict(Cause.TIMEOUT, f"{reason}; raise {job.spell('timeout')} or ask for less")
