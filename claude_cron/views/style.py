"""How a run reads, wherever it is shown."""

import os

from claude_cron.model.outcome import Cause, Outcome
from claude_cron.model.run import Run
from claude_cron.model.text import count, one_line
from claude_cron.model.times import format_duration

_COLOURS = {
    Outcome.OK: "GREEN",
    Outcome.RUNNING: "CYAN",
    Outcome.DENIED: "YELLOW",
    Outcome.LIMITED: "YELLOW",
    Outcome.STOPPED: "YELLOW",
    Outcome.SKIPPED: "RESET",
}


def paint(text: str, outcome: Outcome | None = None) -> str:
    """The text in the outcome's colour, or dimmed without one."""
    if not text or os.environ.get("NO_COLOR"):
        return text
    from colorama import Fore, Style

    colour = getattr(Fore, _COLOURS.get(outcome, "RED")) if outcome else Style.DIM
    return f"{colour}{text}{Style.RESET_ALL}"


def spending(tokens: int, cost: float | None) -> str:
    return count(tokens, "token") + (f" · {dollars(cost)}" if cost else "")


def dollars(cost: float) -> str:
    return f"${cost:.2f}" if cost >= 0.095 else f"${cost:.4f}"


def interval_in_words(seconds: float) -> str:
    return f"every {format_duration(seconds)}" if seconds else "back to back"


def folder_in_short(folder: str) -> str:
    home = os.path.expanduser("~")
    is_at_home = f"{folder}/".startswith(f"{home}/")
    return one_line(f"~{folder.removeprefix(home)}" if is_at_home else folder, 1000)


def headline(run: Run) -> str:
    took = format_duration(run.duration_s)
    spent = f" · {spending(run.tokens, run.cost_usd)}" if run.tokens or run.claude_version else ""
    changes = f" · {run.changes_in_words}" if run.changes_in_words else ""
    return f"run {run.number} {run.outcome} · {took}{spent}{changes}"


def remark(run: Run) -> str:
    """The reason, unless it goes without saying."""
    return "" if run.cause is Cause.FINISHED else one_line(run.reason, 1000)


def warning_lines(run: Run) -> list[str]:
    return [f"warning: {one_line(warning, 1000)}" for warning in run.warnings]


def gist(run: Run) -> str:
    is_as_it_says = run.outcome is Outcome.OK and run.cause is not Cause.NO_GAIN
    return run.summary if is_as_it_says else run.reason
