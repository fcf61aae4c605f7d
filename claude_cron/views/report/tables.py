"""A report's tables, worded once for the terminal and the page."""

from typing import NamedTuple

from claude_cron.model.outcome import Outcome
from claude_cron.model.run import CallResult
from claude_cron.model.state import Ending
from claude_cron.model.text import one_line
from claude_cron.model.times import format_duration, format_moment
from claude_cron.views.report.figures import Report, Totals
from claude_cron.views.style import dollars, folder_in_short


class Table(NamedTuple):
    title: str
    header: tuple[str, ...]
    rows: list[list[str]]
    outcomes: list[Outcome]  # of each row, if there is a column of them
    left_out: int = 0


def outcomes_in_words(totals: Totals) -> str:
    return ", ".join(f"{times:,} {outcome}" for outcome, times in totals.outcomes.items())


def job_table(report: Report) -> Table:
    has_changes = not report.total.changes.is_empty
    rows = [
        [
            one_line(name, 60),
            f"{len(totals.runs):,}",
            format_duration(totals.duration_s),
            f"{totals.usage.tokens:,}",
            dollars(totals.cost_usd) if totals.cost_usd else "-",
            *(["-" if totals.changes.is_empty else totals.changes.words] if has_changes else []),
            outcomes_in_words(totals),
        ]
        for name, totals in report.jobs.items()
    ]
    header = "Job", "Runs", "Time", "Tokens", "Cost", *(["Changes"] if has_changes else [])
    return Table("Jobs", (*header, "Outcomes"), rows, [])


def setback_table(report: Report, limit: int) -> Table:
    shown = report.setbacks[:limit]
    rows = [
        [
            one_line(run.job, 60),
            f"{run.outcome} ×{times:,}" if times > 1 else run.outcome,
            format_moment(run.started_at, report.until),
            str(run.id),
            one_line(run.reason, 300),
        ]
        for run, times in shown
    ]
    header = "Job", "Outcome", "Latest", "ID", "Reason"
    outcomes, left_out = [run.outcome for run, _ in shown], len(report.setbacks) - len(shown)
    return Table("Failed, or did not run", header, rows, outcomes, left_out)


def warning_table(report: Report, limit: int) -> Table:
    rows = [
        [
            one_line(run.job, 60),
            f"{times:,}",
            format_moment(run.started_at, report.until),
            str(run.id),
            one_line(text, 300),
        ]
        for text, run, times in report.warnings[:limit]
    ]
    header = "Job", "Runs", "Latest", "ID", "Warning"
    return Table("Warnings", header, rows, [], len(report.warnings) - len(rows))


def ending_table(endings: list[Ending], now: float, limit: int) -> Table:
    rows = [
        [
            one_line(each.job, 60),
            format_moment(each.at, now),
            folder_in_short(each.workdir),
            one_line(each.reason, 300),
        ]
        for each in endings[::-1][:limit]
    ]
    header = "Job", "Ended", "Folder", "Reason"
    return Table("Ended, or paused by their limits", header, rows, [], len(endings) - len(rows))


def tool_table(report: Report) -> Table:
    rows = [
        [
            one_line(tool.name, 60),
            *(
                f"{number:,}"
                for number in (
                    tool.calls,
                    tool.results[CallResult.ERROR],
                    tool.results[CallResult.DENIED],
                )
            ),
            format_duration(tool.duration_s),
            format_duration(tool.slowest.duration_s or 0),
            f"ID {tool.slowest_run}  {one_line(tool.slowest.detail, 60)}",
        ]
        for tool in report.tools
    ]
    header = "Tool", "Calls", "Errors", "Denied", "Time", "Slowest", "Which was"
    return Table("Tools", header, rows, [])
