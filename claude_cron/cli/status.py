"""`status`: every job at a glance, once or live."""

import json
import textwrap
import time
from pathlib import Path

import click

from claude_cron.cli.common import base_option, format_table, json_option, print_table, say
from claude_cron.cli.history import open_history
from claude_cron.model.errors import UserError
from claude_cron.model.outcome import Outcome
from claude_cron.model.text import count, one_line
from claude_cron.model.times import format_duration, format_moment
from claude_cron.views.status import JobView, Overview, survey
from claude_cron.views.style import gist, paint

_HEADER = "NAME", "SCHEDULE", "NEXT RUN", "LAST RUN", "DURATION", "OUTCOME", "FAILURES", "SUMMARY"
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
    """Show each job: its schedule, its next run and its last, and whatever is in its way."""
    if watch and as_json:
        raise UserError("--watch draws a table and --json prints once; give one of them")
    if watch:
        from claude_cron.system.fullscreen import keep_showing

        keep_showing(lambda rows, columns: _frame(look(base), rows, columns))
        return
    overview = look(base)
    if as_json:
        click.echo(json.dumps(overview.as_json()))
        return
    if views := overview.jobs + overview.loops:
        print_table(_HEADER, [_row(view) for view in views], lambda *cell: _style(views, *cell))
    else:
        click.echo(_NO_JOBS.format(base=base))
    if notices := overview.notices(time.time()):
        say("\n" + "\n".join(notices))


def look(base: Path) -> Overview:
    with open_history(base) as history:
        return survey(base, history, time.time())


def _row(view: JobView) -> list[str]:
    now, last = time.time(), view.last
    upcoming = format_moment(view.next_at, now) if view.next_at else "-"
    return [
        one_line(view.name),
        one_line(view.schedule, 40) or "-",
        upcoming if view.state in ("active", "running") else view.state,
        format_moment(last.started_at, now) if last else "never",
        format_duration(last.duration_s) if last and last.duration_s else "-",
        last.outcome if last else "-",
        f"{view.failures} of {len(view.recent)}" if view.failures else "-",
        one_line(_latest(view), 80),
    ]


def _latest(view: JobView) -> str:
    return view.doing or (gist(view.last) if view.last else "")


def _style(views: list[JobView], row: int, column: int, text: str) -> str:
    last = views[row].last
    return paint(text, last.outcome) if last and _HEADER[column] == "OUTCOME" else text


def _frame(overview: Overview, rows: int, columns: int) -> list[str]:
    now, views = time.time(), overview.jobs + overview.loops
    running = sum(view.state == "running" for view in views)
    title = f"{format_moment(now, now)} · {count(len(views), 'job')}, {running} running · q quits"
    # The last notices are about all jobs, so they are the ones to keep.
    notices = [one_line(notice, 1000) for notice in overview.notices(now)[::-1][:rows]]
    footer = [line for notice in notices for line in textwrap.wrap(notice, columns)][: rows // 3]
    room = max(rows - len(footer) - 4, 1)
    if len(views) > room:
        views.sort(key=lambda view: (view.state != "running", -view.failures))
        footer.insert(0, f"… and {len(views) - room + 1:,} more"[:columns])
        del views[room - 1 :]

    def style(row: int, column: int, text: str) -> str:
        outcomes = views[row].recent[::-1] if _LIVE_HEADER[column] == "RECENT" else []
        return "".join(map(paint, text, outcomes)) + text[len(outcomes) :]

    table = format_table(_LIVE_HEADER, [_live_row(view, now) for view in views], style, columns)
    return [paint(title[:columns]), "", *table, "", *footer]


def _live_row(view: JobView, now: float) -> list[str]:
    state = "idle" if view.state == "active" else view.state
    if view.last and view.last.outcome is Outcome.RUNNING:
        state = f"running {format_duration(int(now - view.last.started_at))}"
    elif view.state == "active" and view.next_at:
        state = f"next in {format_duration(int(view.next_at - now) + 1)}"
    strip = "".join(_MARKS.get(outcome, "✗") for outcome in reversed(view.recent))
    # Padded, so that the columns hold still as the times tick.
    return [one_line(view.name, 24), strip, state.ljust(14), one_line(_latest(view))]
