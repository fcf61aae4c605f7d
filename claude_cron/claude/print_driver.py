"""One run through `claude -p`, with the same verdicts as the TUI's."""

import json
import os
import time
import uuid
from contextlib import ExitStack, closing, suppress
from typing import Any

from claude_cron.claude import hook_rows, ownership, payer, program, spending, verdict
from claude_cron.claude.conversation import Conversation
from claude_cron.claude.host import Host
from claude_cron.claude.mcp_servers import NeededServers
from claude_cron.claude.prompts import Prompt, asks_for_loop, opening, slash_command
from claude_cron.claude.settings import Settings
from claude_cron.claude.settings_files import SettingsFiles
from claude_cron.claude.step_gate import StepGate
from claude_cron.claude.transcript_state import TranscriptState
from claude_cron.claude.turn_facts import ApiError, Denial, TurnFacts
from claude_cron.model.job import Job
from claude_cron.model.outcome import Verdict, out_of_time
from claude_cron.model.run import Run
from claude_cron.system.command import Shell

FLAGS = "--print", "--output-format=stream-json", "--verbose"
_STREAM_DELAY = 0.02  # for what Claude Code wrote before a hook began to reach us


class Printer:
    def __init__(self, job: Job, host: Host) -> None:
        self._job, self._host = job, host
        self._program = program.find_claude(job.claude, host.env)
        self._settings = Settings(job, SettingsFiles(job, self._program, host.env), host.env)
        self.command = [self._program, *job.claude_args, *program.flags(job), *FLAGS]
        self._transcript = TranscriptState(host.log.trace)
        self._conversation: Conversation | None = None
        self._result: dict[str, Any] = {}
        self._gate: StepGate | None = None
        self._overspent: Verdict | None = None

    @property
    def facts(self) -> TurnFacts:
        return self._transcript.facts

    def say(self, prompt: Prompt, timeout: float) -> Verdict:
        job, host, transcript = self._job, self._host, self._transcript
        transcript.facts, self._result, self._conversation = TurnFacts(), {}, None
        transcript.surroundings.start_afresh()
        transcript.forget_limits()
        self._overspent = None
        self._settings.files.reload()
        env = program.environment(host.env, asks_for_loop(job, host.env), job.use_credits)
        with ExitStack() as stack:
            servers = NeededServers(job, host.reactor, host.scratch, env)
            hooks = stack.enter_context(closing(servers)).hooks()
            if not job.use_credits and not payer.other_payer(env, self._settings.files):
                self._gate = StepGate(host.reactor, host.scratch / "steps", self._step_waits)
                hooks |= stack.enter_context(closing(self._gate)).hooks()
            command = [self._program, *self._settings.for_print(host.scratch, hooks)]
            command += program.flags(job)
            if job.max_run_cost:
                command.append(f"--max-budget-usd={job.max_run_cost}")
            judged = servers.check(
                self._run(command, env | servers.env, prompt, timeout), transcript
            )
        judged = spending.with_credits(judged, job, transcript, time.time())
        return judged._replace(folder=transcript.folder_worked_in(job.workdir))

    def _step_waits(self) -> None:
        self._host.reactor.after(_STREAM_DELAY, self._before_next_step)

    def _before_next_step(self) -> None:
        self._overspent = spending.overspent(self._job, self._transcript, time.time())
        if self._gate and not self._overspent:
            self._gate.release()

    def _run(
        self, command: list[str], env: dict[str, str], prompt: Prompt, timeout: float
    ) -> Verdict:
        job, host = self._job, self._host
        if not program.names_conversation(job):
            self._conversation = Conversation(str(uuid.uuid4()), True, self._transcript)
            host.claim(self._conversation.glob(program.config_dir(env)))
            self._conversation.sent = ownership.fingerprints(prompt.text)
            command.append(f"--session-id={self._conversation.id}")

        unfinished, errors = bytearray(), bytearray()

        def take(data: bytes) -> None:
            unfinished.extend(data)
            if b"\n" in data:
                *lines, unfinished[:] = unfinished.split(b"\n")
                for line in lines:
                    self._take(line)

        def complain(data: bytes) -> None:
            errors[:] = (errors + data)[-4096:]

        arguments, text = opening(prompt)
        (source := host.scratch / "prompt").write_text(text, "utf-8")
        with source.open("rb") as stdin:
            shell = Shell(host.reactor, job.workdir, env)
            started = time.monotonic()
            status = shell.stream(
                [*command, *FLAGS, *arguments],
                take,
                complain,
                timeout=timeout,
                silence=job.stall_timeout,
                stdin=stdin.fileno(),
                give_up=lambda: self._overspent,
            )
        if status is None and self._overspent:
            return self._overspent
        if status is None and job.timeout and time.monotonic() - started >= timeout:
            return out_of_time(job)
        if status is None:
            return verdict.stalled(job)
        if not self._result:
            return verdict.crashed(status, errors.decode(errors="replace"))
        return self._judge(prompt.text)

    def record_usage(self, run: Run) -> None:
        self._read_transcript()
        self._transcript.cost = self._result.get("total_cost_usd", self._transcript.cost)
        self._transcript.record_usage(run)
        conversation, self._conversation, self._result = self._conversation, None, {}
        if conversation and conversation.exists:
            run.session_id, run.transcript = conversation.id, str(conversation.path)
        if conversation and conversation.ours:
            config = program.config_dir(self._host.env)
            self._host.release(conversation.glob(config), conversation.path, conversation.sent)

    def _take(self, line: bytearray) -> None:
        with suppress(ValueError, AttributeError, KeyError, TypeError):
            message = json.loads(line)
            if self._conversation is None:
                self._conversation = Conversation(
                    message["session_id"], False, self._transcript, since=time.time() - 1
                )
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
        if self._conversation:
            self._conversation.read(program.config_dir(self._host.env))

    def _judge(self, prompt: str) -> Verdict:
        self._read_transcript()
        facts = self._transcript.facts
        command = slash_command(prompt)
        is_dear = self._job.max_run_cost and self._result.get("subtype") == "error_max_budget_usd"
        if not is_dear:
            _add_result(self._result, facts, is_command=bool(command))
        elif not facts.model_ended:  # or else its last reply has passed the cap, and it stands
            return spending.too_dear(self._job)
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
