"""Puts a loop together, in this process, and runs it."""

import os
from contextlib import closing
from pathlib import Path

from claude_cron.claude import program
from claude_cron.claude.host import Host
from claude_cron.core.job import Job
from claude_cron.core.times import format_duration
from claude_cron.run.display import open_display
from claude_cron.run.journal import Journal
from claude_cron.run.loop import Loop
from claude_cron.run.modes import TuiDriver
from claude_cron.store.base import check_writable
from claude_cron.terminal.command import Shell
from claude_cron.terminal.processes import Offspring
from claude_cron.terminal.reactor import Reactor


def run_job(job: Job, base: Path, as_json: bool = False, verbose: bool = False) -> int:
    """Returns the exit status."""
    program.check(job)
    reactor = Reactor()
    with (
        closing(open_display(reactor, as_json, verbose)) as display,
        closing(Journal(base, display)) as journal,
    ):
        lease = journal.lease
        offspring = Offspring(reactor, lease.owner, job.keep_processes)
        env = {**os.environ, **offspring.env}
        host = Host(
            reactor, env, journal, display.mirror, lease.scratch, journal.claim, journal.release
        )
        driver = TuiDriver(job, host)
        check_writable(base)
        journal.open(reactor)
        pace = f"{job.mode} every {format_duration(job.every)}" if job.every else "one run"
        display.note(" · ".join(filter(None, [f"{pace} in {job.workdir}", program.payer(env)])))
        shell = Shell(reactor, job.workdir, env)
        return Loop(job, driver, shell, offspring, journal, display).run()
