"""`status`: every job at a glance."""

import json
import time
from pathlib import Path

import click

from claude_cron.cli.past import open_history
from claude_cron.cli.shared import base_option, json_option, print_table
from claude_cron.core.text import one_line, printable
from claude_cron.core.times import format_duration, format_moment
from claude_cron.daemon.overview import JobView, Overview, survey
from claude_cron.run.style import gist, paint

_HEADER = "NAME", "SCHEDULE", "NEXT RUN", "LAST RUN", "DURATION", "OUTCOME", "FAILURES", "SUMMARY"
_NO_JOBS = """\
No jobs in {base} yet.

  A loop in this terminal:  claude-cron restart 30m "triage new bug reports"
  A job for the daemon:     claude-cron new digest --schedule "0 8 * * *" "sum up yesterday"
                            claude-cron start
  Everything else:          claude-cron --help"""


@click.command()
@json_option
@base_option
def status(as_json: bool, base: Path) -> None:
    """Show each job: its schedule, its next run and its last, and whatever is in its way."""
    with open_history(base) as history:
        overview = survey(base, history, time.time())
    if as_json:
        click.echo(json.dumps(overview.as_json()))
        return
    jobs = overview.jobs
    if jobs:
        print_table(_HEADER, [_row(job) for job in jobs], lambda *cell: _style(jobs, *cell))
    else:
        click.echo(_NO_JOBS.format(base=base))
    if notices := _notices(overview):
        click.echo(printable("\n" + "\n".join(notices)))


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
        one_line(gist(last), 80) if last else "",
    ]


def _style(jobs: list[JobView], row: int, column: int, text: str) -> str:
    last = jobs[row].last
    return paint(text, last.outcome) if last and _HEADER[column] == "OUTCOME" else text


def _notices(overview: Overview) -> list[str]:
    notices = [problem for job in overview.jobs for problem in job.problems]
    if hold := overview.hold:
        notices.append(
            f"Claude jobs hold until {format_moment(hold.until, time.time())}: {hold.reason}"
        )
    if overview.all_paused:
        notices.append("All jobs are paused; `claude-cron unpause --all` resumes them.")
    if overview.jobs and not overview.daemon:
        start = "`claude-cron start`, or for good with `claude-cron service install`"
        notices.append(f"The daemon is not running, so nothing will run. Start it with {start}.")
    return notices
