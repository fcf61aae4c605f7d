"""`report`: the morning's account."""

import json
import os
import textwrap
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from claude_cron.cli.common import (
    base_option,
    job_option,
    json_option,
    open_store,
    print_table,
    say,
)
from claude_cron.engine.names import runs_named
from claude_cron.model.errors import UserError
from claude_cron.model.run import Run
from claude_cron.model.text import count, one_line, printable
from claude_cron.model.times import format_duration, format_moment, parse_duration, parse_moment
from claude_cron.store.store import Store
from claude_cron.system.files import open_private
from claude_cron.views.report import tables
from claude_cron.views.report.figures import Report
from claude_cron.views.status import read_overview
from claude_cron.views.style import headline, paint, spending

if TYPE_CHECKING:  # slow to import, and needed only where a job has worked on files
    from claude_cron.model.task_list import TaskList
    from claude_cron.views.report.work import JobWork

MOST_SETBACKS, MOST_ANSWERS, MOST_LINES, LONGEST_ANSWER = 30, 3, 20, 2000


@click.command()
@click.option(
    "--since",
    metavar="TIME",
    default="12h",
    help="A duration, a time of day such as 22:00, or a date and time. Default: 12h.",
)
@job_option
@click.option(
    "--html",
    "page",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write one self-contained page, with a timeline and the tokens of each run.",
)
@json_option
@base_option
def report(since: str, job: str | None, page: Path | None, as_json: bool, base: Path) -> None:
    """Give an account of what ran, failed and was missed, with its answers, cost and tools."""
    start = _start(since, now := time.time())
    with open_store(base) as store:
        notices, of = read_overview(store, now).notices(now), runs_named(store, job)
        task_lists = _look_at_workplaces(store, start)
        runs, endings = store.history.since(start, of), store.endings.since(start, of)
        account, work = Report(runs, endings, start, now, notices), []
        if task_lists or any(run.changes_in_words for run in runs):
            from claude_cron.views.report.work import work_by_job

            work = work_by_job(store, runs, task_lists)
        if page:
            from claude_cron.views.report.page import render

            content = render(account, work, store).encode()
            with open(open_private(page, os.O_WRONLY | os.O_TRUNC), "wb") as file:
                file.write(content)
            say(f"Wrote {page}", err=True)
    if as_json:
        click.echo(json.dumps(account.as_json() | {"work": [each.as_json() for each in work]}))
    elif not page:
        _tell(account, work, job)


def _look_at_workplaces(store: Store, since: float) -> dict[str, TaskList]:
    """Settle the work of runs that were cut off. Returns the task lists, by job key."""
    if not (rows := [row for row in store.workplaces.all() if row.used_at >= since - 86400]):
        return {}
    from claude_cron.cli.helper_process import open_process
    from claude_cron.engine.work.review import current_task_lists

    with open_process(store.base) as process:
        return current_task_lists(rows, process)


def _start(since: str, now: float) -> float:
    with suppress(ValueError):
        return now - max(parse_duration(since), 1)
    try:
        start = parse_moment(since, now - 86400)  # so that a time of day is its latest
    except ValueError as error:
        raise UserError(f"--since: {error}") from None
    if start >= now:
        raise UserError(f"--since: {since} is still to come; give a past time, such as 12h")
    return max(start, 0)


def _tell(account: Report, work: list[JobWork], job: str | None) -> None:
    total, since = account.total, format_moment(account.since, account.until)
    if account.jobs:
        runs = f"{count(len(total.runs), 'run')} in {format_duration(total.duration_s)}"
        spent = spending(total.usage.tokens, total.cost_usd) + (
            " estimated" if total.cost_usd else ""
        )
        say(f"Since {since}: {runs} · {spent}\n{tables.outcomes_in_words(total)}")
    else:
        say(f"No runs{f' of {job}' if job else ''} since {since}; --since looks further back.")
    if account.notices:
        say("\n" + "\n".join(account.notices))
    _tell_table(tables.ending_table(account.endings, account.until, MOST_SETBACKS))
    _tell_table(tables.setback_table(account, MOST_SETBACKS))
    _tell_table(tables.warning_table(account, MOST_SETBACKS))
    _tell_table(tables.job_table(account))
    _tell_work([each for each in work if each.work[0].repository or each.tasks])
    _tell_table(tables.tool_table(account))
    if total.answered:
        click.echo("\nAnswers")
    for name, totals in account.jobs.items():
        for run in (answered := totals.answered)[-MOST_ANSWERS:][::-1]:
            _tell_answer(run, account.until)
        _tell_left_out(len(answered) - MOST_ANSWERS, f"earlier from {one_line(name)}")


def _tell_work(jobs: list[JobWork]) -> None:
    if not jobs:
        return
    from claude_cron.views.review import flag_lines, task_lines

    click.echo("\nWork, which `claude-cron review` lists")
    for each in jobs:
        lines = [
            *flag_lines(each.work)[-MOST_SETBACKS:],
            *(task_lines(each.tasks) if each.tasks else []),
        ]
        say("\n    ".join([f"{one_line(each.job)}: {each.in_words}", *lines]))


def _tell_table(table: tables.Table) -> None:
    def style(row: int, column: int, text: str) -> str:
        return paint(text, table.outcomes[row]) if table.header[column] == "Outcome" else text

    if table.rows:
        click.echo(f"\n{table.title}")
        print_table([heading.upper() for heading in table.header], table.rows, style)
        _tell_left_out(table.left_out, "more")


def _tell_answer(run: Run, now: float) -> None:
    about = f"{one_line(run.job)} · {format_moment(run.started_at, now)} · ID {run.id}"
    click.echo(f"{about} · {paint(headline(run), run.outcome)}")
    answer = printable(run.answer).strip()
    shown = "\n".join(answer[:LONGEST_ANSWER].split("\n")[:MOST_LINES])
    rest = f"\n… the rest is in `claude-cron logs {run.id}`" if shown != answer else ""
    click.echo(textwrap.indent(shown + rest, "    "))


def _tell_left_out(number: int, which: str) -> None:
    if number > 0:
        click.echo(paint(f"… and {number:,} {which}, in --json"))
