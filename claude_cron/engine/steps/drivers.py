"""A job's driver: it is made when first needed, and hands its conversation on to the next."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from claude_cron.claude.driver import Driver, DriverStatus, Release
from claude_cron.claude.host import Host
from claude_cron.engine.limits import has_daily_cap
from claude_cron.engine.process import LeasedTranscripts, WorkerProcess
from claude_cron.engine.steps.own_files import with_own_files_denied
from claude_cron.engine.steps.parent_files import with_parent_files_readable
from claude_cron.engine.steps.prompt import with_run_tools
from claude_cron.model.conversation import SavedConversation
from claude_cron.model.job import Job
from claude_cron.model.options import DriverName, JobType, Mode
from claude_cron.model.outcome import Verdict
from claude_cron.model.run import Run


class DriverSlot:
    """While it is empty, it answers as a driver with nothing under way would."""

    def __init__(self, job: Job, process: WorkerProcess, env: Mapping[str, str]) -> None:
        self._job, self._process, self._env = job, process, env
        self._driver: Driver | None = None
        self._conversation: SavedConversation | None = None  # for the next driver
        self._stores_conversation = job.mode is Mode.COMPACT and not job.is_loop

    @property
    def status(self) -> DriverStatus:
        return self._driver.status if self._driver else DriverStatus()

    def open(self) -> Driver:
        """Raises UserError if the job cannot be driven, as when there is no `claude`."""
        if not self._driver:
            conversation, self._conversation = self._conversation, None
            if self._stores_conversation:
                with self._process.recorder.storing():
                    conversation = self._process.store.conversations.get(self._job)
            self._driver = _make_driver(self._job, self._process, self._env, conversation)
        return self._driver

    def idle(self, timeout: float, should_wake: Callable[[], bool]) -> bool:
        """Pass time between runs. True if Claude has gone on by itself, so the next must start."""
        if self._driver:
            return self._driver.idle(timeout, should_wake)
        self._process.reactor.wait(should_wake, timeout)
        return False

    def finish(self, run: Run, verdict: Verdict) -> None:
        if self._driver:
            self._driver.finish(run, verdict)
            self._save_conversation()

    def release(self, what: Release) -> None:
        if self._driver:
            self._driver.release(what)

    def suspend_inner_loop(self) -> None:
        """A /loop would go on firing while the job's runs have to wait."""
        if self.status.looping:
            self.release(Release.PROCESS)

    def change_prompt(self, text: str) -> None:
        """A driver is set up for one prompt, so another takes over its conversation."""
        self._conversation = self.status.conversation or self._conversation
        self.close()
        self._job = replace(self._job, prompt=text)

    def close(self) -> None:
        if self._driver:
            self._save_conversation()
            self._driver.close()
        self._driver = None

    def _save_conversation(self) -> None:
        if self._stores_conversation:
            with self._process.recorder.storing():
                self._process.store.conversations.save(self._job, self.status.conversation)


def _make_driver(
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
    job = with_parent_files_readable(job, scratch)
    job = with_own_files_denied(job, base)
    if job.driver is DriverName.PRINT:
        from claude_cron.claude.print_driver import PrintDriver

        return PrintDriver(job, host)
    from claude_cron.claude.tui_driver import TuiDriver

    return TuiDriver(job, host, conversation)
