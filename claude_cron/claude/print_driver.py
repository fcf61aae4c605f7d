"""The driver for `claude -p`: one process for each run, with the same verdicts as the TUI's."""

import json
import os
import time
from contextlib import ExitStack, closing, suppress
from typing import Any

from claude_cron.claude import hook_rows, payer, program, spending, verdict
from claude_cron.claude.conversation_keeper import ConversationKeeper
from claude_cron.claude.driver import Driver, RunTask
from claude_cron.claude.hook_commands import Hooks
from claude_cron.claude.host import Host
from claude_cron.claude.isolation import where_to_start
from claude_cron.claude.mcp_servers import NeededServers
from claude_cron.claude.prompt_context import PromptContext
from claude_cron.claude.prompts import asks_for_loop, slash_command, split_for_launch
from claude_cron.claude.settings import Settings
from claude_cron.claude.settings_files import SettingsFiles
from claude_cron.claude.step_gate import StepGate
from claude_cron.claude.transcript_state import TranscriptState
from claude_cron.claude.turn_facts import ApiError, Denial, TurnFacts
from claude_cron.model.job import Job
from claude_cron.model.outcome import Verdict, out_of_time
from claude_cron.model.run import Run
from claude_cron.system.clock import awake_time
from claude_cron.system.command import Shell

FLAGS = "--print", "--output-format=stream-json", "--verbose"
_STREAM_DELAY = 0.02  # for what Claude Code wrote before a hook began to reach us


class PrintDriver(Driver):
    def __init__(self, job: Job, host: Host) -> None:
        super().__init__(host)
        self._job = job
        self._program = program.find_claude(job.claude, host.env)
        self._settings = Settings(job, SettingsFiles(job, self._program, host.env), host.env)
        self.command = [self._program, *job.claude_args, *program.flags(job), *FLAGS]
        self._transcript = TranscriptState(host.log.trace)
        config = program.config_dir(host.env)
        self._conversations = ConversationKeeper(host, config, self._transcript)
        self._result: dict[str, Any] = {}  # the message that closes the stream
        self._earlier_cost = 0.0  # of the run's turns that are over
        self._gate: StepGate | None = None
        self._overspent: Verdict | None = None

    def run(self, task: RunTask) -> Verdict:
        return self._turn(task, self._conversations.begin(self._job))

    def follow_up(self, task: RunTask) -> Verdict | None:
        self._read_transcript()
        if not (conversation := self._conversations.resumable):
            return None
        self._count_cost()
        overspent = spending.overspent(self._job, self._transcript, time.time())
        is_named = program.names_conversation(self._job)
        return overspent or self._turn(task, [] if is_named else [f"--resume={conversation.id}"])

    def finish(self, run: Run, verdict: Verdict) -> None:
        self._read_transcript()
        self._count_cost()
        self._earlier_cost = 0
        self._conversations.record_usage(run)
        self._conversations.leave()
        self._conversations.release_left()

    def _turn(self, task: RunTask, conversation: list[str]) -> Verdict:
        job, host, transcript = self._job, self._host, self._transcript
        transcript.facts, self._result, self._overspent = TurnFacts(), {}, None
        transcript.surroundings.start_afresh()
        transcript.forget_limits()
        self._settings.files.reload(task.folder)
        self._conversations.config = program.config_dir(task.env)
        env = program.environment(task.env, asks_for_loop(job, task.env), job.use_credits)
        context = PromptContext(host.scratch, task.prompt)
        with ExitStack() as stack:
            stack.callback(context.withdraw)
            context.offer(task.prompt.context)
            servers = stack.enter_context(closing(NeededServers(job, host, task)))
            hooks = [servers.hooks(), context.hooks()]
            if not job.use_credits and not payer.other_payer(env, self._settings.files):
                self._gate = StepGate(host.reactor, host.scratch / "steps", self._step_waits)
                hooks.append(stack.enter_context(closing(self._gate)).hooks())
            folder, isolation = where_to_start(job, task, self._settings.files, host.log)
            command = [*self._command(hooks), *conversation, *isolation, *FLAGS]
            judged = self._stream(command, task._replace(folder=folder, env=env | servers.env))
            judged = servers.check(judged, transcript)
        judged = spending.with_credits(judged, job, transcript, time.time())
        if judged.finished:
            context.warn_if_missed(host.log, self._settings)
            if transcript.facts.wanted_wakeup:
                host.log.warn(verdict.DROPPED_WAKEUP)
        return judged._replace(folder=transcript.folder_worked_in(task.folder))

    def _count_cost(self) -> None:
        """A release that writes its total to the transcript counts on from it on a resume."""
        if (total := self._result.get("total_cost_usd")) is not None:
            conversation = self._conversations.current
            is_cumulative = conversation and conversation.cost
            self._earlier_cost = total + (0 if is_cumulative else self._earlier_cost)
            self._transcript.cost = self._earlier_cost
        self._result = {}

    def _command(self, hooks: list[Hooks]) -> list[str]:
        job = self._job
        command = [self._program, *self._settings.for_print(self._host.scratch, hooks)]
        command += program.flags(job)
        if job.max_run_cost:
            command.append(f"--max-budget-usd={job.max_run_cost - self._earlier_cost}")
        return command

    def _step_waits(self) -> None:
        self._host.reactor.after(_STREAM_DELAY, self._before_next_step)

    def _before_next_step(self) -> None:
        self._overspent = spending.overspent(self._job, self._transcript, time.time())
        if self._gate and not self._overspent:
            self._gate.release()

    def _stream(self, command: list[str], task: RunTask) -> Verdict:
        """Run the process, and take its messages as they come."""
        job, host, prompt, timeout = self._job, self._host, task.prompt, task.timeout
        self._conversations.note_sent(prompt.text)
        unfinished, errors = bytearray(), bytearray()

        def take(data: bytes) -> None:
            unfinished.extend(data)
            if b"\n" in data:
                *lines, unfinished[:] = unfinished.split(b"\n")
                for line in lines:
                    self._take(line)

        def keep_errors(data: bytes) -> None:
            errors[:] = (errors + data)[-4096:]

        arguments, text = split_for_launch(prompt)
        (source := host.scratch / "prompt").write_text(text, "utf-8")
        with source.open("rb") as stdin:
            shell = Shell(host.reactor, task.folder, dict(task.env))
            started = awake_time()
            status = shell.stream(
                [*command, *arguments],
                take,
                keep_errors,
                timeout=timeout,
                silence=job.stall_timeout,
                stdin=stdin.fileno(),
                give_up=lambda: self._overspent,
            )
        if status is None and self._overspent:
            return self._overspent
        if status is None and job.timeout and awake_time() - started >= timeout:
            return out_of_time(job)
        if status is None:
            return verdict.stalled(job)
        if not self._result:
            return verdict.crashed(status, errors.decode(errors="replace"))
        return self._judge(prompt.text)

    def _take(self, line: bytearray) -> None:
        with suppress(ValueError, AttributeError, KeyError, TypeError):
            message = json.loads(line)
            if self._conversations.current is None:  # the job's own arguments name one
                self._conversations.switch(message["session_id"], False, time.time() - 1)
            self._read_transcript()
            if message["type"] == "result":
                self._result = message
            elif message["type"] == "rate_limit_event":
                limit = message["rate_limit_info"]
                if limit.get("isUsingOverage") or limit.get("overageInUse"):
                    self._transcript.note_credits(limit.get("resetsAt"), time.time())
            elif message["type"] == "user":  # a tool's result, or a hook's objection
                self._overspent = spending.overspent(self._job, self._transcript, time.time())

    def _read_transcript(self) -> None:
        if conversation := self._conversations.current:
            conversation.read(self._conversations.config)

    def _judge(self, prompt: str) -> Verdict:
        self._read_transcript()
        facts = self._transcript.facts
        command = slash_command(prompt)
        is_over_cap = (
            self._job.max_run_cost and self._result.get("subtype") == "error_max_budget_usd"
        )
        if not is_over_cap:
            _add_result(self._result, facts, is_command=bool(command))
        elif not facts.model_ended:  # or else its last reply has passed the cap, and it stands
            return spending.over_run_cost(self._job)
        if not self._transcript.marks_denials:
            self._add_listed_denials()
        # Here an unknown command goes to the model as plain text, or to nobody at all.
        unexpanded = prompt in facts.prompts or str(facts.answer).startswith("Unknown ")
        if command and unexpanded and not os.path.exists(command):
            facts.unknown_command = command
        return verdict.conclude(facts, prompt, self._job, self._settings.files, time.time())

    def _add_listed_denials(self) -> None:
        facts, in_plan_mode = self._transcript.facts, self._transcript.surroundings.mode == "plan"
        known = [(denial.tool, denial.given) for denial in facts.denials]
        for listed in self._result.get("permission_denials", []):
            if (call := (listed["tool_name"], listed["tool_input"])) not in known:
                facts.denials.append(Denial(*call, in_plan_mode=in_plan_mode))


def _add_result(result: dict[str, Any], facts: TurnFacts, is_command: bool) -> None:
    """Add what the closing message says, since there may be no transcript."""
    text, ending = result.get("result") or "", result.get("terminal_reason", "completed")
    if result.get("subtype") != "success":  # such as error_max_turns
        facts.model_ended, facts.ending = False, "; ".join(result.get("errors", []))
    elif result.get("is_error") and not (facts.model_ended and facts.denials):
        status = result.get("api_error_status")
        facts.error = facts.error or ApiError("unknown", text, status=status)
    elif not result.get("num_turns"):
        hook_rows.add_notice(text, facts)
        facts.answer, facts.ran_command = text, is_command
    else:
        facts.answer = text or facts.answer
        facts.model_ended, facts.ending = ending in ("completed", "stop_hook_prevented"), ending
