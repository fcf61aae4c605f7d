"""The worker process that the daemon or MCP starts for a job. Its arguments are BASE and JOB."""

import math
import sys
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from claude_cron.engine.process import WorkerProcess
from claude_cron.engine.runner import Runner
from claude_cron.engine.sources.channel import Channel, ChannelSource
from claude_cron.engine.worker import Worker
from claude_cron.model.job import Job
from claude_cron.model.options import Mode
from claude_cron.model.outcome import Cause
from claude_cron.model.run import Run, Trigger
from claude_cron.store.database import DatabaseError
from claude_cron.store.job_files import JobFiles
from claude_cron.system.reactor import Reactor, Stop
from claude_cron.views.display import Logged

SAVE_TIMEOUT = 1  # for an editor to finish writing the file


def main(base: Path, name: str) -> None:
    reactor = Reactor()
    channel, display = Channel(reactor), Logged(reactor, name)
    process = WorkerProcess(base, name, reactor, display)
    with closing(display), closing(process), suppress(Stop):
        process.lease.take()
        reactor.wait(channel.has_news, math.inf)
        try:
            _serve(name, channel, process)
        except DatabaseError as error:
            if not process.store.db.set_aside_if_damaged(error):
                raise


def _serve(name: str, channel: Channel, process: WorkerProcess) -> None:
    first = process.store.history.get(channel.take()) if channel.assigned else None
    # In a history that has just been replaced, the id may be another job's.
    if first and first.job == name and (job := _read_job(first, process)):
        with closing(Runner(job, process)) as runner:
            Worker(ChannelSource(job, process, channel, first), runner, process).serve()


def _read_job(run: Run, process: WorkerProcess) -> Job | None:
    """The run's job. If there is none, the run is recorded as not having happened."""
    files, queue = JobFiles(process.store.base), process.store.queue
    file = files.read(run.job)
    for _ in range(5):
        if not (file and file.job):
            process.reactor.sleep(SAVE_TIMEOUT / 5)
            file = files.read(run.job)
    if file is None:
        queue.drop(run, Cause.CANCELLED, "the job was removed")
        return None
    if file.job is None:
        errors = "\n".join(file.errors)
        process.display.note(f"missed: {errors}")
        queue.drop(run, Cause.BROKEN_FILE, f"its file is broken: {errors}")
        return None
    # A run by hand is a trial, which leaves the job's own conversation alone.
    return replace(file.job, mode=Mode.RESTART) if run.trigger is Trigger.HAND else file.job


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
