"""Makes the driver that a job needs."""

from collections.abc import Mapping

from claude_cron.claude.driver import Driver
from claude_cron.claude.host import Host
from claude_cron.engine.limits import has_daily_cap
from claude_cron.engine.process import LeasedTranscripts, WorkerProcess
from claude_cron.engine.steps.own_files import with_own_files_denied
from claude_cron.engine.steps.prompt import with_run_tools
from claude_cron.model.conversation import SavedConversation
from claude_cron.model.job import Job
from claude_cron.model.options import DriverName, JobType


def make_driver(
    job: Job, process: WorkerProcess, env: Mapping[str, str], conversation: SavedConversation | None
) -> Driver:
    base, scratch = process.store.base, process.lease.scratch
    host = Host(
        reactor=process.reactor,
        env=env,
        log=process.recorder,
        mirror=process.display.mirror,
        scratch=scratch,
        transcripts=LeasedTranscripts(process),
        counts_cost=has_daily_cap(base),
    )
    # Each of these imports is slow, and a job needs only one.
    if job.type is JobType.SHELL:
        from claude_cron.engine.steps.shell_driver import ShellDriver

        return ShellDriver(job, host, process.recorder)
    if job.has_run_tools:
        job = with_run_tools(job, base, scratch)
    job = with_own_files_denied(job, base)
    if job.driver is DriverName.PRINT:
        from claude_cron.claude.print_driver import PrintDriver

        return PrintDriver(job, host)
    from claude_cron.claude.tui_driver import TuiDriver

    return TuiDriver(job, host, conversation)
