"""`edit`, `rm`, `validate` and `next`: the job files."""

import json
import time
from datetime import datetime
from pathlib import Path

import click

from claude_cron.cli.common import Value, base_option, job_argument, json_option, open_store, say
from claude_cron.engine.checks import JobChecker
from claude_cron.model import parsers, policy
from claude_cron.model.errors import UserError
from claude_cron.model.state import JobState
from claude_cron.model.times import parse_moment
from claude_cron.store.job_files import JobFile, JobFiles
from claude_cron.store.store import Store
from claude_cron.system.locks import Lock


@click.command()
@job_argument
@base_option
def edit(name: str, base: Path) -> int:
    """Open the job's file in $VISUAL or $EDITOR, and check it afterwards."""
    files = JobFiles(base)
    click.edit(filename=str(files.get(name).path))
    return review(files.get(name), base)


def review(file: JobFile, base: Path) -> int:
    """Say what is wrong with a job that has just been written, and when it runs next."""
    is_valid = _check(file, JobChecker(base, JobFiles(base), _states(base)))
    if (job := file.job) and job.enabled and (job.timetable or job.events):
        upcoming = [f"next: {moment:%a %Y-%m-%d %H:%M}" for moment in _times(file, base, None, 1)]
        say("; ".join([job.when, *upcoming]))
        if not Lock.of_daemon(base).holder():
            say("The daemon is not running; start it with `claude-cron start`.", err=True)
    return 0 if is_valid else 1


def _check(file: JobFile, checker: JobChecker) -> bool:
    """Print the job's problems. Returns whether it is valid."""
    for problem in (problems := checker.problems(file)):
        say(problem.text, err=True)
    return not any(problem.is_error for problem in problems)


def _states(base: Path) -> dict[str, JobState]:
    """Checking files, as a repository's CI may, creates no history."""
    if not Store(base).db.path.exists():
        return {}
    with open_store(base) as store:
        return store.states.all()


@click.command()
@job_argument
@base_option
def rm(name: str, base: Path) -> None:
    """Remove a job. Its file is kept in removed/, and its history and memory stay.

    It is refused while another job has it in `after`.
    """
    remove_job(name, base)


def remove_job(name: str, base: Path) -> None:
    from claude_cron.engine.control import Control

    (files := JobFiles(base)).get(name)  # before a mistyped --base-dir gets a history
    with open_store(base) as store:
        kept, changes = Control(store).remove(name, among=files)
        if rows := [
            row for row in store.workplaces.all() if row.job_key == name and row.repository
        ]:
            from claude_cron.cli.review import tidy_after_removal

            changes += tidy_after_removal(rows, base)
    for line in f"Removed {name}; its file is now {kept}", *changes:
        say(line)


@click.command()
@base_option
def validate(base: Path) -> int:
    """Check every job file. Each problem reads `file:line: what is wrong`."""
    checker = JobChecker(base, files := list(JobFiles(base)), _states(base))
    verdicts = [_check(file, checker) for file in files]
    say(f"{verdicts.count(True)} valid, {verdicts.count(False)} invalid")
    return 0 if all(verdicts) else 1


@click.command("next")
@job_argument
@click.option("-n", "limit", type=Value(parsers.COUNT), default="5", help="How many. Default: 5.")
@click.option("--from", "start", type=Value(parsers.MOMENT), help="Count from then, not from now.")
@json_option
@base_option
def next_times(name: str, limit: int, start: str | None, as_json: bool, base: Path) -> None:
    """Show a job's schedule in words, and its next times."""
    if limit > 100_000:
        raise UserError("-n can be 100000 at most")
    file = JobFiles(base).get(name)
    job = file.valid()
    times = _times(file, base, start, limit)
    if as_json:
        click.echo(json.dumps([moment.isoformat(timespec="seconds") for moment in times]))
        return
    say(job.when if job.enabled else f"{job.when} (paused)")
    for moment in times:
        say(f"  {moment:%a %Y-%m-%d %H:%M:%S %Z}")


def _times(file: JobFile, base: Path, start: str | None, limit: int) -> list[datetime]:
    job, now = file.valid(), time.time()
    if not (timetable := job.timetable):
        return []
    moment = parse_moment(start, now, timetable.zone) if start else now
    state = policy.as_loaded(job, file.digest, _states(base).get(job.key, JobState()), moment)
    anchor = min(state.anchor, moment)
    times: list[datetime] = []
    while len(times) < limit and (due := job.next_start(moment, anchor)):
        local = datetime.fromtimestamp(moment := due, timetable.zone)
        times.append(local if local.tzinfo else local.astimezone())
    return times
