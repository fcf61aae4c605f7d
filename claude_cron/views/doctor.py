"""Whether the jobs will run tonight, as far as that can be told without running them."""

import os
from collections.abc import Callable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple, cast

from claude_cron.claude import health, isolation, managed, mcp_servers, program
from claude_cron.claude.mcp_log import plain_name
from claude_cron.claude.payer import ACCOUNT_VARIABLES, other_payer
from claude_cron.claude.permissions import describe_mode
from claude_cron.claude.prompts import asks_for_loop
from claude_cron.claude.settings import Settings
from claude_cron.claude.settings_files import SettingsFiles
from claude_cron.claude.trust import Trust
from claude_cron.engine.service import daemon_service
from claude_cron.model.errors import ClaudeNotFoundError, UserError
from claude_cron.model.job import Job
from claude_cron.model.options import DriverName, JobType
from claude_cron.model.text import count
from claude_cron.notify import targets
from claude_cron.store.secrets import read_secrets
from claude_cron.store.self_checks import SelfCheck
from claude_cron.system.command import Shell
from claude_cron.system.reactor import Reactor


class Level(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"


class Finding(NamedTuple):
    level: Level
    check: str
    text: str  # what was found and, unless that is fine, what to do


def _verdict(check: str, problem: str | None, otherwise: str) -> Finding:
    return Finding(Level.FAILED if problem else Level.OK, check, problem or otherwise)


def _managed(job: Job, settings: Settings) -> Iterator[Finding]:
    policy = settings.files.managed
    for obstacle in managed.obstacles(job, policy):
        yield Finding(Level.FAILED, "managed", f"{obstacle}; ask your administrator")
    if job.has_run_tools and managed.filters_our_server(policy):
        loss = "its runs start late, and have no tools for memory and a summary"
        yield Finding(Level.WARNING, "managed", f"our MCP server is not allowed, so {loss}")


def daemons_view(check: SelfCheck | None, jobs: set[str]) -> Iterator[tuple[Finding, str | None]]:
    """What the daemon's own check has found for these jobs, each with the job that it is about."""
    found = [each for each in check.obstacles if each.job in jobs] if check else []
    yield from ((Finding(Level.FAILED, "daemon", each.text), each.job) for each in found)
    if not (check and check.is_complete):
        problem = "it could not finish checking the jobs' folders and sign-in; see its output"
        yield Finding(Level.WARNING, "daemon", problem), None
    elif not found:
        text = "it can read the jobs' folders, and is signed in where they need that"
        yield Finding(Level.OK, "daemon", text), None


class Checkup:
    def __init__(self, base: Path) -> None:
        self._base, self._reactor = base, Reactor()
        self._service = daemon_service(base)
        self._answers: dict[tuple[object, ...], Any] = {}
        self._files: dict[tuple[object, ...], SettingsFiles] = {}
        self._unapproved: dict[SettingsFiles, list[str]] = {}
        self._trust = Trust(os.environ)

    def examine(self, job: Job) -> Iterator[Finding]:
        env = dict(job.env)
        try:
            if secrets := read_secrets(self._base, job.secrets):
                env |= secrets
                yield Finding(Level.OK, "secrets", "all present in .env")
        except UserError as error:
            yield Finding(Level.FAILED, "secrets", str(error))
        problems = targets.check(job, self._base)
        yield from (Finding(Level.FAILED, "targets", problem) for problem in problems)
        if not problems and targets.of_job(job, self._base):
            yield Finding(Level.OK, "targets", "well-formed")
        if not os.path.isdir(job.workdir):
            problem = f"there is no folder {job.workdir}; create it, or change `workdir`"
            yield Finding(Level.FAILED, "folder", problem)
            return
        if job.worktree or job.tasks:
            yield from self._work(job, dict(os.environ) | env)
        if job.type is JobType.CLAUDE:
            yield from self._claude(job, dict(os.environ) | env)
            if self._service.path.exists() and not job.is_loop:
                yield from self._under_service(job, env)

    def service_advice(self) -> Iterator[Finding]:
        if self._service.path.exists() and (advice := self._service.advice()):
            yield Finding(Level.WARNING, "service", advice)

    def _work(self, job: Job, env: dict[str, str]) -> Iterator[Finding]:
        from claude_cron.engine.work import rehearsal, tasks  # slow to import

        try:
            if job.tasks:
                left = len(tasks.check_list(job).open_tasks())
                level = Level.OK if left else Level.WARNING
                yield Finding(level, "tasks", f"{job.tasks} has {count(left, 'open task')}")
        except UserError as error:
            yield Finding(Level.FAILED, "tasks", str(error))
        for step in rehearsal.rehearse(job, self._base, self._reactor, env) if job.worktree else ():
            level = Level.WARNING if step.is_doubtful else Level.OK
            yield Finding(Level.FAILED if step.has_failed else level, step.name, step.text)

    def _claude(self, job: Job, env: dict[str, str]) -> Iterator[Finding]:
        check = "claude"
        try:
            claude = program.find_claude(job.claude, env)
            release = self._once(health.release, claude, job, env)
            yield Finding(Level.OK, check, f"Claude Code {release} at {claude}")
            if health.is_older_than_tested(release):
                advice = f"releases before {health.OLDEST_TESTED} are untested; run `claude update`"
                yield Finding(Level.WARNING, check, advice)
            check = "arguments"
            settings = Settings(job, self._files_of(job, claude, env), env)
            if job.driver is DriverName.TUI:
                program.check(job)
                yield from self._tui(job, settings, env)
            if job.worktree and (why := isolation.why_unguarded(job, settings.files)):
                yield Finding(Level.WARNING, "worktree", why)
            yield Finding(Level.OK, "mode", describe_mode(job, settings.files))
            yield from _managed(job, settings)
            check = "mcp"
            yield from self._servers(job, claude, env)
            check = "sign-in"
            yield self._payer(check, claude, job, env, settings.files)
        except UserError as error:
            yield Finding(Level.FAILED, check, str(error))

    def _tui(self, job: Job, settings: Settings, env: dict[str, str]) -> Iterator[Finding]:
        if question := health.first_question(env):
            yield Finding(Level.FAILED, "set-up", question)
        trust = Trust(env) if "CLAUDE_CONFIG_DIR" in job.env else self._trust
        yield _verdict("folder", trust.doubt(job.workdir), "trusted")
        if (files := settings.files) not in self._unapproved:
            self._unapproved[files] = trust.unapproved_servers(job, files)
        if names := self._unapproved[files]:
            question = f"Claude Code will ask whether to use {', '.join(names)} from .mcp.json"
            remedy = f"run `claude` in {job.workdir} once and answer it"
            yield Finding(Level.FAILED, "folder", f"{question}; {remedy}")
        if job.max_run_cost and (why := settings.why_no_meter()):
            yield Finding(Level.FAILED, "hooks", f"`max_run_cost` cannot be kept, as {why}")
        elif (why := settings.why_no_hooks()) and job.judges_each_turn and asks_for_loop(job, env):
            yield Finding(Level.FAILED, "hooks", f"a /loop cannot wait for each check, as {why}")
        elif why:
            yield Finding(Level.WARNING, "hooks", f"runs are slower and less well followed: {why}")
        else:
            yield Finding(Level.OK, "hooks", "available")

    def _servers(self, job: Job, claude: str, env: dict[str, str]) -> Iterator[Finding]:
        if not (needed := mcp_servers.needed_servers(job)):
            return
        listed = self._once(health.mcp_servers, claude, job, env)
        troubles = {plain_name(name): trouble for name, trouble in listed.items()}
        for name in needed:
            trouble = troubles.get(plain_name(name))
            if trouble is None and program.has_flag(job.claude_args, "--mcp-config"):
                advice = f"only a run can check {name}, if it comes from --mcp-config"
                yield Finding(Level.WARNING, "mcp", advice)
            elif trouble is None:
                yield Finding(Level.WARNING, "mcp", mcp_servers.not_configured(name, job))
            elif trouble:
                problem = f"the MCP server {name} cannot start: {trouble}"
                yield Finding(Level.FAILED, "mcp", f"{problem}; check it with `claude mcp list`")
            else:
                yield Finding(Level.OK, "mcp", f"{name} starts")

    def _payer(
        self, check: str, claude: str, job: Job, env: dict[str, str], files: SettingsFiles
    ) -> Finding:
        by_own_account = self._once(health.other_payer, claude, job, env)
        if payer := other_payer(env, files) or by_own_account:
            return Finding(Level.WARNING, check, f"signed in, and {payer}")
        if job.use_credits:
            return Finding(
                Level.WARNING, check, "signed in; your plan pays, and then usage credits"
            )
        return Finding(Level.OK, check, "signed in, and your plan pays")

    def _under_service(self, job: Job, own: dict[str, str]) -> Iterator[Finding]:
        """The service has the PATH of the day it was installed, and none of this shell's keys."""
        lacking = *ACCOUNT_VARIABLES, "PATH"
        env = {name: value for name, value in os.environ.items() if name not in lacking}
        env |= self._service.installed_env() | own
        try:
            claude = program.find_claude(job.claude, env)
            yield Finding(Level.OK, "service", f"finds {claude}")
            yield self._payer("service", claude, job, env, self._files_of(job, claude, env))
        except ClaudeNotFoundError:
            problem = f"its PATH lacks {job.claude}; run `claude-cron service install` again"
            yield Finding(Level.FAILED, "service", problem)
        except UserError as error:
            note = "it gets no key from this shell, but a job can name one in `secrets`"
            yield Finding(Level.FAILED, "service", f"{error} ({note})")

    def _files_of(self, job: Job, claude: str, env: dict[str, str]) -> SettingsFiles:
        """Jobs that are alike share one reading."""
        key = claude, job.workdir, job.claude_args, env.get("CLAUDE_CONFIG_DIR")
        if key not in self._files:
            self._files[key] = SettingsFiles(job, claude, env)
        return self._files[key]

    def _once[T](
        self, ask: Callable[[str, Shell], T], claude: str, job: Job, env: dict[str, str]
    ) -> T:
        """Jobs that are alike share an answer, or the wait for a program that gives none."""
        key = ask, claude, job.workdir, *env.items()
        if key not in self._answers:
            try:
                shell = Shell(self._reactor, job.workdir, program.environment(env))
                self._answers[key] = ask(claude, shell)
            except UserError as error:
                self._answers[key] = error
        if isinstance(answer := self._answers[key], UserError):
            raise answer
        return cast("T", answer)
