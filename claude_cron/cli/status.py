"""`status`: every job and loop at a glance, once or live."""

import json
import textwrap
import time
from collections.abc import Sequence
from pathlib import Path

import click

from claude_cron.cli.common import (
    base_option,
    format_table,
    json_option,
    open_store,
    print_table,
    say,
)
from claude_cron.model.errors import UserError
from claude_cron.model.outcome import Outcome
from claude_cron.model.text import count, one_line
from claude_cron.model.times import format_duration, format_moment
from claude_cron.views.report.tables import ending_table
from claude_cron.views.status import JobView, Overview, ShownState, read_overview
from claude_cron.views.style import folder_in_short, gist, paint

MOST_ENDED = 10
_LOOP_HEADER = "LOOP", "FOLDER", "PROCESS", "SCHEDULE", "NEXT RUN", "LAST RUN", "OUTCOME", "SUMMARY"
_ENDED_HEADER = "LOOP", "ENDED", "FOLDER", "REASON"
_JOB_HEADER = (
    "NAME",
    "SCHEDULE",
    "NEXT RUN",
    "LAST RUN",
    "DURATION",
    "OUTCOME",
    "FAILURES",
    "SUMMARY",
)
_LIVE_HEADER = "NAME", "RECENT", "NOW", "LATEST"
# They differ in shape too, for a terminal without colour.
_MARKS = {
    Outcome.OK: "✓",
    Outcome.RUNNING: "▸",
    Outcome.DENIED: "!",
    Outcome.LIMITED: "~",
    Outcome.STOPPED: "-",
    Outcome.MISSED: "○",
}
_NO_JOBS = """\
No jobs in {base} yet.

  A loop in this terminal:  claude-cron restart 30m "triage new bug reports"
  A job for the daemon:     claude-cron new digest --schedule "0 8 * * *" "sum up yesterday"
                            claude-cron start
  Everything else:          claude-cron --help"""


@click.command()
@click.option("-w", "--watch", is_flag=True, help="Keep a live table on the screen, until q.")
@json_option
@base_option
def status(watch: bool, as_json: bool, base: Path) -> None:
    """Show each job and loop: its schedule, its next run and its last, and what is in its way."""
    if watch and as_json:
        raise UserError("--watch draws a table and --json prints once; give one of them")
    if watch:
        from claude_cron.system.fullscreen import keep_showing

        keep_showing(lambda rows, columns: _frame(current_overview(base), rows, columns))
        return
    overview = current_overview(base)
    if as_json:
        click.echo(json.dumps(overview.as_json()))
        return
    now = time.time()
    if not (overview.jobs or overview.loops or overview.ended_loops):
        click.echo(_NO_JOBS.format(base=base))
    _print_views(overview.jobs, _JOB_HEADER)
    if overview.jobs and overview.loops:
        click.echo()
    _print_views(overview.loops, _LOOP_HEADER)
    if overview.ended_loops:
        if overview.jobs or overview.loops:
            click.echo()
        table = ending_table(overview.ended_loops, now, MOST_ENDED)
        print_table(_ENDED_HEADER, table.rows)
    if notices := overview.notices(now):
        say("\n" + "\n".join(notices))


def current_overview(base: Path) -> Overview:
    with open_store(base) as store:
        return read_overview(store, time.time())


def _print_views(views: list[JobView], header: Sequence[str]) -> None:
    def style(row: int, column: int, text: str) -> str:
        last = views[row].last
        return paint(text, last.outcome) if last and header[column] == "OUTCOME" else text

    if views:
        print_table(header, [[cells[key] for key in header] for cells in map(_cells, views)], style)


def _cells(view: JobView) -> dict[str, str]:
    now, last, loop = time.time(), view.last, view.loop
    upcoming = format_moment(view.next_at, now) if view.next_at else "-"
    return {
        "LOOP" if loop else "NAME": one_line(view.name),
        "FOLDER": folder_in_short(loop.workdir) if loop else "",
        "PROCESS": str(loop.pid) if loop else "",
        "SCHEDULE": one_line(view.schedule, 40) or "-",
        "NEXT RUN": upcoming
        if view.state in (ShownState.ACTIVE, ShownState.RUNNING)
        else view.state,
        "LAST RUN": format_moment(last.started_at, now) if last else "never",
        "DURATION": format_duration(last.duration_s) if last and last.duration_s else "-",
        "OUTCOME": last.outcome if last else "-",
        "FAILURES": f"{view.failures} of {len(view.recent)}" if view.failures else "-",
        "SUMMARY": one_line(_latest(view), 80),
    }


def _latest(view: JobView) -> str:
    return view.doing or (gist(view.last) if view.last else "")


def _frame(overview: Overview, rows: int, columns: int) -> list[str]:
    now, views = time.time(), overview.jobs + overview.loops
    running = sum(view.state is ShownState.RUNNING for view in views)
    title = f"{format_moment(now, now)} · {count(len(views), 'job')}, {running} running · q quits"
    # The last notices are about all jobs, so they are the ones to keep.
    notices = [one_line(notice, 1000) for notice in overview.notices(now)[::-1][:rows]]
    footer = [line for notice in notices for line in textwrap.wrap(notice, columns)][: rows // 3]
    room = max(rows - len(footer) - 4, 1)
    if len(views) > room:
        views.sort(key=lambda view: (view.state is not ShownState.RUNNING, -view.failures))
        footer.insert(0, f"… and {len(views) - room + 1:,} more"[:columns])
        del views[room - 1 :]

    def style(row: int, column: int, text: str) -> str:
        outcomes = views[row].recent[::-1] if _LIVE_HEADER[column] == "RECENT" else []
        return "".join(map(paint, text, outcomes, strict=False)) + text[len(outcomes) :]

    table = format_table(_LIVE_HEADER, [_live_row(view, now) for view in views], style, columns)
    return [paint(title[:columns]), "", *table, "", *footer]


def _live_row(view: JobView, now: float) -> list[str]:
    state: str = "idle" if view.state is ShownState.ACTIVE else view.state
    if view.last and view.last.outcome is Outcome.RUNNING:
        state = f"running {format_duration(int(now - view.last.started_at))}"
    elif view.state is ShownState.ACTIVE and view.next_at:
        state = f"next in {format_duration(int(view.next_at - now) + 1)}"
    strip = "".join(_MARKS.get(outcome, "✗") for outcome in reversed(view.recent))
    # Padded, so that the columns hold still as the times tick.
    return [one_line(view.name, 24), strip, state.ljust(14), one_line(_latest(view))]
