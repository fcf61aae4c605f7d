"""The steps of a run: prepare, drive, verify and wind up. worker.py takes them in order."""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from claude_cron.claude.driver import Driver, DriverStatus, Release, RunTask
from claude_cron.claude.host import Host
from claude_cron.claude.prompts import Prompt
from claude_cron.engine.limits import has_daily_cap
from claude_cron.engine.process import LeasedTranscripts, WorkerProcess
from claude_cron.engine.steps import gates, prompt, run_variables
from claude_cron.engine.steps.own_files import with_own_files_denied
from claude_cron.engine.steps.verify import with_check
from claude_cron.model import variables
from claude_cron.model.conversation import SavedConversation
from claude_cron.model.errors import UserError
from claude_cron.model.job import Job
from claude_cron.model.lineage import without_lineage
from claude_cron.model.options import DriverName, JobType, Mode
from claude_cron.model.outcome import Cause, Outcome, Verdict
from claude_cron.model.run import Run
from claude_cron.model.text import ending, one_line
from claude_cron.store.probes import ProbeOutput
from claude_cron.store.secrets import read_secrets, sensitive_values
from claude_cron.system.command import Shell
from claude_cron.system.processes import ProcessTree


@dataclass
class RunContext:
    """What one run is given, and how far it has come. Each step adds to it."""

    run: Run
    folder: str  # where it works; Claude may move on from the job's own
    env: Mapping[str, str] = field(default_factory=dict)  # empty until it is prepared
    variables: Mapping[str, str] = field(default_factory=dict)
    verdict: Verdict | None = None  # on its turns so far
    is_goal_met: bool = False


class Runner:
    """Holds what one job's runs share: the driver, and the processes that they start."""

    def __init__(self, job: Job, process: WorkerProcess) -> None:
        self.job, self._process = job, process
        self._store, self._recorder = process.store, process.recorder
        self._scratch = process.lease.scratch
        self._descendants = ProcessTree(process.reactor, process.lease.owner, job.keep_processes)
        self.env = {**os.environ, **job.env, **self._descendants.env, "CLAUDE_CRON_JOB": job.name}
        self._driver: Driver | None = None
        self._conversation: SavedConversation | None = None  # for the next driver
        # These are the last run's. Work that a usage limit has interrupted depends on them.
        self._secrets: dict[str, str] = {}
        self._event: dict[str, str] = {}
        self._change: gates.ProbeChange | None = None

    def open_driver(self) -> Driver:
        """Raises UserError if the job cannot be driven, as when there is no `claude`."""
        self._driver = self._driver or self._make_driver()
        return self._driver

    @property
    def status(self) -> DriverStatus:
        return self._driver.status if self._driver else DriverStatus()

    def prepare(self, context: RunContext, is_gated: bool) -> Verdict | None:
        """Give the run its environment and variables. Returns why it is not needed, if so."""
        job, run, base = self.job, context.run, self._store.base
        if not os.path.isdir(context.folder):
            raise UserError(
                f"there is no folder {context.folder}; create it, or change the workdir"
            )
        self._recorder.hide(sensitive_values(base, self.env))
        env = self._with_variables(self.env, variables.as_environment(run, job))
        context.variables = run_variables.gather(
            run, self._shell(context, env), self._store.history
        )
        env = self._with_variables(env, variables.exported(context.variables))
        if is_gated and (closed := gates.closed_gate(job, self._shell(context, env))):
            return closed

        secrets, event = read_secrets(base, job.secrets), without_lineage(run.event)
        self._recorder.hide(secrets.values())
        context.env = env | secrets
        if secrets != self._secrets:
            self.release(Release.PROCESS)
        if event != self._event and self.status.is_interrupted:
            self.release(Release.INTERRUPTED_WORK)
        self._secrets, self._event = secrets, event
        # Interrupted work goes on with the change that it was given, and knows of no later one.
        if job.when_changed and not self.status.is_interrupted:
            self._change = None
            self._change = self._probe(job.when_changed, context)
            if is_gated and self._change.is_empty:
                return Verdict(Cause.UNCHANGED, f"{job.spell('when_changed')}: nothing has changed")
        return None

    def compose(self, context: RunContext) -> Prompt:
        known = {**variables.for_prompt(context.run, self.job), **context.variables}
        if self._change:
            known |= self._change.variables
        return prompt.compose(
            self.job, self._store.base, known, self._shell(context), self._recorder
        )

    def drive(self, context: RunContext) -> Verdict:
        """Have Claude's first turn, or run the script."""
        job, run, driver = self.job, context.run, self.open_driver()
        if refusal := gates.credits_refusal(job, context.env, self._store):
            return refusal
        self._scratch.mkdir(mode=0o700, exist_ok=True)
        # Only now has the run an id and a start.
        context.env = self._with_variables(context.env, variables.as_environment(run, job))
        if "file_paths" in run.event:
            (listing := self._scratch / "files").write_bytes(variables.file_list(run))
            context.env |= {"FILE_LIST": str(listing)}
        composed = self.compose(context)
        if job.type is JobType.CLAUDE:
            self._recorder.prompt(composed.in_full)
        time_left = (job.timeout or float("inf")) - (time.time() - run.started_at)
        verdict = driver.run(RunTask(composed, context.folder, context.env, time_left))
        context.folder = verdict.folder or context.folder
        return verdict

    def verify(self, context: RunContext, verdict: Verdict) -> Verdict:
        job = self.job
        if job.mode is Mode.RESTART and verdict.finished:
            self.release(Release.PROCESS)
        if not (job.verify and verdict.finished):
            return verdict
        self._recorder.activity("verifying")
        check = self._shell(context).run(job.verify, job.timeout or job.stall_timeout)
        self._recorder.trace(f"verify: {check}\n{ending(check.output, 4000)}".rstrip())
        return with_check(verdict, check, job)

    def wind_up(self, run: Run, verdict: Verdict) -> None:
        """End what the run has left running, and keep what the next one needs."""
        if self._driver:
            self._driver.finish(run, verdict)
        self.sweep()
        with suppress(OSError):
            run.summary = (file := self._scratch / prompt.SUMMARY).read_text("utf-8")
            file.unlink()
        with self._recorder.storing():
            if self._change and verdict.outcome is Outcome.OK:
                self._store.probes.save(self.job, self._change.current)
        self._save_conversation()
        run.conclude(verdict, time.time(), self._recorder.redact)

    def check_goal(self, context: RunContext) -> bool:
        """Whether `stop_when` succeeds, or has done so in this run."""
        job = self.job
        if job.stop_when and context.env and not context.is_goal_met and os.path.isdir(job.workdir):
            check = self._shell(context).run(job.stop_when, job.stall_timeout)
            self.sweep()
            if check.is_broken:
                problem = f"{job.spell('stop_when')} cannot run ({check})"
                self._recorder.note(f"{problem}: {one_line(check.output)}")
            context.is_goal_met = check.status == 0
        return context.is_goal_met

    def idle(self, timeout: float, should_wake: Callable[[], bool]) -> bool:
        """Pass time between runs. True if Claude has gone on by itself, so the next must start."""
        if self._driver:
            return self._driver.idle(timeout, should_wake)
        self._process.reactor.wait(should_wake, timeout)
        return False

    def release(self, what: Release) -> None:
        if self._driver:
            self._driver.release(what)

    def suspend_inner_loop(self) -> None:
        """A /loop would go on firing while the job's runs have to wait."""
        if self.status.looping:
            self.release(Release.PROCESS)

    def change_prompt(self, text: str) -> None:
        """A driver is set up for one prompt, so another takes over its conversation."""
        if text != self.job.prompt:
            self._conversation = self.status.conversation or self._conversation
            self.close()
            self.job = replace(self.job, prompt=text)

    def sweep(self) -> None:
        if ended := self._descendants.end(spare={self.status.pid, *self._process.sender.pids}):
            remedy = f"{self.job.spell('keep_processes')} lets such processes live on"
            self._recorder.warn(f"ended what it left running ({', '.join(ended)}); {remedy}")

    def close(self) -> None:
        if self._driver:
            self._save_conversation()
            self._driver.close()
        self._driver = None
        self.sweep()

    def _make_driver(self) -> Driver:
        job, process, base = self.job, self._process, self._store.base
        host = Host(
            reactor=process.reactor,
            env=self.env,
            log=self._recorder,
            mirror=process.display.mirror,
            scratch=self._scratch,
            transcripts=LeasedTranscripts(process),
            counts_cost=has_daily_cap(base),
        )
        # Each of these imports is slow, and a job needs only one.
        if job.type is JobType.SHELL:
            from claude_cron.engine.steps.shell_driver import ShellDriver

            return ShellDriver(job, host, self._recorder)
        if job.has_run_tools:
            job = prompt.with_run_tools(job, base, self._scratch)
        job = with_own_files_denied(job, base)
        if job.driver is DriverName.PRINT:
            from claude_cron.claude.print_driver import PrintDriver

            return PrintDriver(job, host)
        from claude_cron.claude.tui_driver import TuiDriver

        conversation, self._conversation = self._conversation, None
        if self._keeps_conversation:
            with self._recorder.storing():
                conversation = self._store.conversations.get(job)
        return TuiDriver(job, host, conversation)

    @property
    def _keeps_conversation(self) -> bool:
        return self.job.mode is Mode.COMPACT and not self.job.is_loop

    def _save_conversation(self) -> None:
        if self._keeps_conversation and self._driver:
            with self._recorder.storing():
                self._store.conversations.save(self.job, self.status.conversation)

    def _probe(self, command: str, context: RunContext) -> gates.ProbeChange:
        previous = ProbeOutput()
        with self._recorder.storing():
            previous = self._store.probes.get(self.job)
        current = gates.probe(self.job, command, self._shell(context), self._recorder.redact)
        return gates.ProbeChange(previous, current)

    def _with_variables(self, env: Mapping[str, str], ours: Mapping[str, str]) -> dict[str, str]:
        """Where the job has a variable of the same name as ours, it keeps it."""
        own = {*self.job.env, *self.job.secrets}
        return {**env, **{name: value for name, value in ours.items() if name not in own}}

    def _shell(self, context: RunContext, env: Mapping[str, str] | None = None) -> Shell:
        folder = context.folder if os.path.isdir(context.folder) else self.job.workdir
        return Shell(self._process.reactor, folder, {**(env or context.env), "PWD": folder})
