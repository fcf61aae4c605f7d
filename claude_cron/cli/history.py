"""`history`, `logs` and `resume`: what has happened."""

import json
import os
import time
from collections import defaultdict
from pathlib import Path

import click

from claude_cron.cli.common import (
    Value,
    base_option,
    job_option,
    json_option,
    open_store,
    print_table,
)
from claude_cron.engine.names import runs_named
from claude_cron.model import parsers
from claude_cron.model.errors import UserError
from claude_cron.model.run import Run
from claude_cron.model.text import one_line
from claude_cron.model.times import format_duration, format_moment
from claude_cron.store import lease
from claude_cron.store.history import History
from claude_cron.store.transcripts import Transcripts
from claude_cron.views.logs import LogReader
from claude_cron.views.style import gist, paint, warning_lines

_COUNT = Value(parsers.COUNT)


@click.command()
@job_option
@click.option("-n", "limit", type=_COUNT, default="20", help="How many. Default: 20.")
@json_option
@base_option
def history(job: str | None, limit: int, as_json: bool, base: Path) -> None:
    """List the latest runs, oldest first. With --json, one object a line."""
    with open_store(base) as store:
        of = runs_named(store, job)
        if as_json:
            for run in store.history.latest(limit, of):
                click.echo(json.dumps(run.as_json()))
        elif runs := list(store.history.latest(limit, of)):
            header = ["ID", "JOB", "STARTED", "TOOK", "OUTCOME", "TOKENS", "CHANGES", "RESULT"]
            if not any(run.changes_in_words for run in runs):
                header.remove("CHANGES")
            print_table(
                header,
                [[cells[key] for key in header] for cells in map(_cells, runs)],
                lambda y, x, text: paint(text, runs[y].outcome) if x == 4 else text,
            )
            _tell_warnings(runs)
        else:
            click.echo(_none_yet(job), err=True)


def _tell_warnings(runs: list[Run]) -> None:
    """Each warning once, since a loop tends to repeat its own."""
    ids = defaultdict(list)
    for run in runs:
        for line in warning_lines(run):
            ids[line].append(run.id)
    if ids:
        click.echo()
    for line, (*earlier, latest) in ids.items():
        others = f" and {len(earlier):,} earlier" if earlier else ""
        click.echo(f"ID {latest}{others}: {line}")


def _cells(run: Run) -> dict[str, str]:
    outcome: str = run.outcome
    if run.repeats > 1:
        outcome += f" ×{run.repeats}"
    if run.late:
        outcome += " (late)"
    return {
        "ID": str(run.id),
        "JOB": one_line(run.job),
        "STARTED": format_moment(run.started_at, time.time()),
        "TOOK": format_duration(run.duration_s),
        "OUTCOME": outcome,
        "TOKENS": f"{run.tokens:,}",
        "CHANGES": run.changes_in_words or "-",
        "RESULT": one_line(gist(run), 80),
    }


@click.command()
@click.argument("run_id", metavar="[RUN]", type=_COUNT, required=False)
@job_option
@click.option("-n", "--tail", "limit", type=_COUNT, default="1", help="How many. Default: 1.")
@click.option("-f", "--follow", is_flag=True, help="Go on showing lines and runs as they come.")
@click.option("--raw", is_flag=True, help="One JSON object for each line, and for each record.")
@base_option
def logs(
    run_id: int | None, job: str | None, limit: int, follow: bool, raw: bool, base: Path
) -> None:
    """Show an account of the run with that ID, or of the latest."""
    with open_store(base) as store:
        of = runs_named(store, job)
        runs = (
            [_find(store.history, run_id)]
            if run_id
            else list(store.history.latest(limit, of, ran=True))
        )
        if not runs:
            click.echo(_none_yet(job), err=True)
        reader = LogReader(store, raw)
        for run in runs:
            reader.show(run)
        if follow:
            reader.follow(of, only_shown=bool(run_id))


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("run_id", metavar="RUN", type=_COUNT)
@click.argument("claude_args", metavar="[-- CLAUDE_ARGS]", nargs=-1)
@click.option("--claude", metavar="PATH", default="claude", help="The claude program.")
@base_option
def resume(run_id: int, claude_args: tuple[str, ...], claude: str, base: Path) -> None:
    """Reopen the conversation of the run with that ID, as `claude-cron history` lists it.

    From then on it is one of your own conversations in that folder.
    """
    from claude_cron.claude.program import find_claude

    program = find_claude(claude, os.environ)
    with open_store(base) as store:
        run = _find(store.history, run_id)
    if not os.path.isdir(run.workdir):
        raise UserError(f"its folder {run.workdir} is gone; create it again to resume")
    put_away = run.transcript and Transcripts(base).bring_back(Path(run.transcript))
    if not run.transcript or not os.path.exists(run.transcript):
        raise UserError(f"run {run_id} left no conversation; see `claude-cron logs {run_id}`")
    in_use = not put_away and lease.is_alive(base, run.owner)
    fork = ["--fork-session"] if in_use else []
    os.chdir(run.workdir)
    os.execv(program, [program, f"--resume={run.session_id}", *fork, *claude_args])


def _find(past: History, run_id: int) -> Run:
    if run := past.get(run_id):
        return run
    raise UserError(f"there is no run {run_id}; `claude-cron history` lists the IDs")


def _none_yet(job: str | None) -> str:
    if job:
        return f"No runs of {one_line(job)}. `claude-cron history` shows the names."
    return 'No runs yet. Try: claude-cron run "say hello"'
