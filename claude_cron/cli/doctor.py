"""`doctor`: the check before bedtime."""

import json
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from claude_cron.cli.common import base_option, complete_job, json_option, open_store, say
from claude_cron.cli.loops import flag_for, typed_options
from claude_cron.cli.status import current_overview
from claude_cron.engine.checks import JobChecker
from claude_cron.engine.self_checker import ask_for_check
from claude_cron.model.conflicts import refuse_conflicting_flags
from claude_cron.model.errors import UserError
from claude_cron.model.loop import LoopSpec
from claude_cron.model.outcome import Outcome
from claude_cron.model.text import count, one_line
from claude_cron.store.job_files import JobFiles
from claude_cron.system.reactor import Stop
from claude_cron.views.doctor import Checkup, Finding, Level, daemons_view
from claude_cron.views.status import NO_DAEMON, Overview
from claude_cron.views.style import paint

_COLOURED_AS = {Level.OK: Outcome.OK, Level.WARNING: Outcome.DENIED, Level.FAILED: Outcome.FAILED}
_MOST_NAMED = 3
_LOOP_FLAGS = "name", "worktree", "setup", "verify", "tasks", "maximize", "minimize"


@click.command()
@click.argument("job_name", metavar="[JOB]", required=False, shell_complete=complete_job)
@json_option
@base_option
def doctor(job_name: str | None, as_json: bool, base: Path, **flags: Any) -> int:
    """Check that the jobs can run, without calling a model or sending anything.

    Each failure comes with its fix, and makes the exit status 1. Given a loop's flags, it checks
    such a loop in this folder instead:

    \b
      claude-cron doctor --worktree --verify "pytest -q"
    """
    loop = LoopSpec("run", os.getcwd(), "", typed_options(flags))
    if job_name and loop.options:
        raise UserError("those flags describe a loop; a job is checked as its file has it")
    refuse_conflicting_flags(loop.job())
    findings: dict[Finding, list[str]] = defaultdict(list)
    try:
        for finding, job in _examine(base, job_name, loop):
            findings[finding] += [job] if job else []
    except Stop:
        raise click.Abort from None
    failures = sum(finding.level is Level.FAILED for finding in findings)
    if as_json:
        checks = [finding._asdict() | {"jobs": jobs} for finding, jobs in findings.items()]
        click.echo(json.dumps({"ok": not failures, "checks": checks}))
    else:
        for finding in sorted(findings, key=lambda finding: list(Level).index(finding.level)):
            _tell(finding, findings[finding])
        say(f"\n{count(failures, 'problem')} to fix." if failures else "\nNothing to fix.")
    return 1 if failures else 0


doctor.params[1:1] = [flag_for(key) for key in _LOOP_FLAGS]


def _examine(base: Path, name: str | None, loop: LoopSpec) -> Iterator[tuple[Finding, str | None]]:
    """Each finding, with the job that it is about."""
    files = [JobFiles(base).get(name)] if name else [] if loop.options else list(JobFiles(base))
    overview, checkup = current_overview(base), Checkup(base)
    views, failing = {view.name: view for view in overview.jobs}, set[str]()
    with open_store(base) as store:
        checker = JobChecker(base, JobFiles(base), store.states.all())
    for file in files:
        found = [
            Finding(Level.FAILED if problem.is_error else Level.WARNING, "file", problem.text)
            for problem in checker.problems(file)
            if problem.field != "workdir"  # the checkup looks into the folder more closely
        ]
        undelivered = overview.undelivered.get(file.name, [])
        found += [Finding(Level.WARNING, "targets", line) for line in undelivered]
        if (view := views.get(file.name)) and view.halt:
            found.append(Finding(Level.WARNING, "paused", view.why_halted))
        if view and view.stuck:
            found.append(Finding(Level.FAILED, "stuck", view.stuck))
        if file.job and not file.job.enabled:
            advice = "`claude-cron unpause JOB` resumes it; `claude-cron doctor JOB` checks it"
            found.append(Finding(Level.WARNING, "paused", advice))
        if file.job and (file.job.enabled or name):
            found += checkup.examine(file.job)
        if any(finding.level is Level.FAILED for finding in found):
            failing.add(file.name)
        yield from ((finding, file.name) for finding in found)
    if not files:  # a loop in this folder, then, though the user may have another in mind
        for finding in checkup.examine(loop.job()):
            untrusted = finding.check == "folder" and finding.level is Level.FAILED
            yield finding._replace(level=Level.WARNING) if untrusted else finding, None
    enabled = {file.name for file in files if file.job and file.job.enabled}
    yield from _examine_daemon(base, overview, enabled, failing)
    yield from ((finding, None) for finding in checkup.service_advice())
    for obstacle in overview.obstacles(time.time()):
        yield Finding(Level.WARNING, "status", obstacle), None


def _examine_daemon(
    base: Path, overview: Overview, jobs: set[str], failing: set[str]
) -> Iterator[tuple[Finding, str | None]]:
    """What the daemon finds is left out for the jobs that fail here too."""
    if overview.daemon_trouble:
        yield Finding(Level.FAILED, "daemon", overview.daemon_trouble), None
    elif overview.daemon:
        yield Finding(Level.OK, "daemon", f"running as process {overview.daemon}"), None
        if to_check := jobs - failing:
            yield from daemons_view(ask_for_check(base, overview.daemon, to_check), to_check)
    elif jobs:
        yield Finding(Level.FAILED, "daemon", NO_DAEMON), None
    else:
        yield Finding(Level.OK, "daemon", "not running, and no job needs it"), None


def _tell(finding: Finding, jobs: list[str]) -> None:
    about = ", ".join(jobs[:_MOST_NAMED])
    if len(jobs) > _MOST_NAMED:
        about += f" and {len(jobs) - _MOST_NAMED:,} more"
    text = one_line(f"{finding.text} [{about}]" if jobs else finding.text, 2000)
    level = paint(f"{finding.level:<7}", _COLOURED_AS[finding.level])
    click.echo(f"{level}  {finding.check:<9}  {text}")
