"""`new`, `edit`, `rm`, `validate` and `next`: the job files."""

import json
import os
import time
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

import click

from claude_cron.claude.trust import Trust
from claude_cron.claude.user_hooks import unheard
from claude_cron.cli.common import Value, base_option, job_argument, json_option, say
from claude_cron.cli.history import open_history
from claude_cron.engine.scheduler import current_state
from claude_cron.model import parsers
from claude_cron.model.chains import broken_chains
from claude_cron.model.errors import UserError
from claude_cron.model.holidays import holiday_at
from claude_cron.model.job_file import FIELDS
from claude_cron.model.times import parse_moment
from claude_cron.store.agenda import Agenda
from claude_cron.store.job_files import JobFile, JobFiles
from claude_cron.system.locks import Lock
from claude_cron.views.status import problems


def _new(name: str, prompt: str | None, base: Path, **given: str | None) -> int:
    fields: dict[str, object] = {key: given[key] for key in FIELDS if given.get(key) is not None}
    fields["workdir"] = os.path.abspath(os.path.expanduser(given["workdir"] or "."))
    if not prompt:  # it must not run before it says what to do
        fields["enabled"] = False
    file = JobFiles(base).create(name, fields, prompt or "Say here what is to be done.")
    say(f"Wrote {file.path}")
    if not prompt:
        say(f"It is paused. Next: `claude-cron edit {name}`, then `claude-cron unpause {name}`.")
    return _review(file, base)


new = base_option(
    click.Command(
        "new",
        callback=_new,
        help="""Write a job file. Without PROMPT, it is a paused one for you to edit.

        \b
          claude-cron new digest --schedule "0 8 * * mon-fri" "sum up yesterday's commits"
        """,
        params=[
            click.Argument(["name"]),
            click.Argument(["prompt"], required=False),
            *(
                click.Option([f"--{key.replace('_', '-')}"], metavar=parser.metavar, help=help)
                for key, (parser, help, _) in FIELDS.items()
                if parser.schema.get("type") != "object"
            ),
        ],
    )
)


@click.command()
@job_argument
@base_option
def edit(name: str, base: Path) -> int:
    """Open the job's file in $VISUAL or $EDITOR, and check it afterwards."""
    files = JobFiles(base)
    click.edit(filename=str(files.get(name).path))
    return _review(files.get(name), base)


def _review(file: JobFile, base: Path) -> int:
    broken = _broken_chains(JobFiles(base)) if file.parents else {}
    is_valid = _check(file, base, Trust(os.environ), broken)
    if (job := file.job) and job.enabled and (job.timetable or job.events):
        upcoming = [f"next: {moment:%a %Y-%m-%d %H:%M}" for moment in _times(file, base, None, 1)]
        say("; ".join([job.when, *upcoming]))
        if not Lock.of_daemon(base).holder():
            say("The daemon is not running; start it with `claude-cron start`.", err=True)
    return 0 if is_valid else 1


def _check(file: JobFile, base: Path, trust: Trust, broken: dict[str, str]) -> bool:
    """Says what is wrong with the job. Returns whether it is valid."""
    lines, errors, warnings = file.reading.lines, [], []
    if file.name in broken:
        errors.append((min(lines[k] for k in lines if k.startswith("after")), broken[file.name]))
    if job := file.job:
        try:
            holiday_at(job, time.time())
        except UserError as error:
            errors.append((lines["skip_holidays"], str(error)))
        if warning := unheard(job, base):
            warnings.append((lines["hook"], f"warning: {warning}"))
        may_be_never = job.at or (job.window and job.timetable)
        if may_be_never and not job.next_start(now := time.time(), now):
            key = "window" if job.window and not job.at else "at"
            warnings.append((lines[key], f"warning: with this `{key}`, no time is still to come"))
    more = [f"{file.path}:{line}: {message}" for line, message in errors + warnings]
    for problem in *problems(file, trust), *more:
        say(problem, err=True)
    return bool(job and not errors)


def _broken_chains(files: Iterable[JobFile]) -> dict[str, str]:
    return broken_chains({file.name: file.parents for file in files})


@click.command()
@job_argument
@base_option
def rm(name: str, base: Path) -> None:
    """Remove a job. Its file is kept in removed/, and its history and memory stay.

    It is refused while another job has it in `after`.
    """
    remove_job(name, base)


def remove_job(name: str, base: Path) -> None:
    from claude_cron.mcp.claudecron.catalog import Catalog  # slow to import
    from claude_cron.mcp.claudecron.ledger import Ledger

    files = JobFiles(base)
    files.get(name)  # before a mistyped --base-dir gets a history
    with open_history(base) as history:
        catalog = Catalog(files, Ledger(Agenda(history)), os.getcwd(), allow_privileged=True)
        catalog.refresh()
        kept, changes = catalog.delete(name)
    for line in f"Removed {name}; its file is now {kept}", *changes:
        say(line)


@click.command()
@base_option
def validate(base: Path) -> int:
    """Check every job file. Each problem reads `file:line: what is wrong`."""
    trust, broken = Trust(os.environ), _broken_chains(files := list(JobFiles(base)))
    verdicts = [_check(file, base, trust, broken) for file in files]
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
    say(job.when + " (paused)" * (not job.enabled))
    for moment in times:
        say(f"  {moment:%a %Y-%m-%d %H:%M:%S %Z}")


def _times(file: JobFile, base: Path, start: str | None, limit: int) -> list[datetime]:
    job, now = file.valid(), time.time()
    if not (timetable := job.timetable):
        return []
    moment = parse_moment(start, now, timetable.zone) if start else now
    with open_history(base) as history:
        state = current_state(job, file.digest, Agenda(history).state(job.name), moment)
    anchor = min(state.anchor, moment)
    times: list[datetime] = []
    while len(times) < limit and (due := job.next_start(moment, anchor)):
        local = datetime.fromtimestamp(moment := due, timetable.zone)
        times.append(local if local.tzinfo else local.astimezone())
    return times
