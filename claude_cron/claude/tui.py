"""Claude Code's TUI as something to talk to, however many processes that takes."""

import math
import time
from time import monotonic

from claude_cron.claude import exit_hooks, payer, program, spending
from claude_cron.claude.budget import Budget
from claude_cron.claude.conversation import Conversation
from claude_cron.claude.conversation_keeper import ConversationKeeper
from claude_cron.claude.event_source import EventSource
from claude_cron.claude.hook_channel import FOLDER, HookChannel
from claude_cron.claude.host import Host
from claude_cron.claude.mcp_servers import NeededServers
from claude_cron.claude.prompts import Prompt, asks_for_loop, opening
from claude_cron.claude.session import Session
from claude_cron.claude.settings import Settings
from claude_cron.claude.settings_files import SettingsFiles
from claude_cron.claude.transcript_state import TranscriptState
from claude_cron.claude.tui_verdict import judge
from claude_cron.claude.turn import End, Limits, Phase, State, Turn
from claude_cron.claude.turn_facts import TurnFacts
from claude_cron.model.errors import UserError
from claude_cron.model.job import Job
from claude_cron.model.options import Mode
from claude_cron.model.outcome import Cause, Verdict
from claude_cron.model.run import Run
from claude_cron.system.broadcast import Broadcast
from claude_cron.system.child import Child
from claude_cron.system.processes import EXIT_TIMEOUT

READING_SPEED = 20  # characters a second


class Tui:
    def __init__(self, job: Job, host: Host) -> None:
        self._job, self._host = job, host
        program.check(job)
        self._program = program.find_claude(job.claude, host.env)
        self._settings = Settings(job, SettingsFiles(job, self._program, host.env), host.env)
        self._config = program.config_dir(host.env)
        self.command = [self._program, *job.claude_args, *program.flags(job)]
        self.deadline: float | None = None  # of the run, which may take several turns
        self._viewer = Broadcast(host.reactor, host.scratch, host.mirror)
        ask = job.ask_timeout
        self._limits = Limits(job.timeout or math.inf, job.stall_timeout, ask, job.idle_seconds)
        caps = job.max_cost, job.max_cost_per_day, job.max_usage, job.max_run_cost, host.counts_cost
        self._is_metered = job.mode is not Mode.RESTART or any(caps)
        if job.max_run_cost and (why := self._settings.why_no_meter()):
            raise UserError(f"{job.spell('max_run_cost')} cannot be kept, as {why}")
        self.may_loop = asks_for_loop(job, host.env)
        self._session: Session | None = None
        self._servers: NeededServers | None = None
        self._read_by = 0.0  # when a person will have read the answer to their own question
        self.transcript = TranscriptState(host.log.trace)
        self._conversations = ConversationKeeper(host, self._config, self.transcript)
        self.mid_turn = False

    @property
    def pid(self) -> int | None:
        return self._session.child.pid if self._session and self._session.alive else None

    @property
    def can_resume(self) -> bool:
        return self._conversations.resumable is not None

    @property
    def will_continue(self) -> bool:
        """Whether Claude Code means to go on by itself when the usage limit resets."""
        if not self._session:
            return False
        source = self._session.source

        def says_so() -> bool:
            source.poll()
            return self.transcript.facts.will_continue or source.state == "waiting"

        return self._host.reactor.wait(says_so, 1, poll=0.05) and source.state != "waiting"

    def say(self, prompt: Prompt, *, last: bool = False) -> Verdict:
        """Have a turn. `last` allows the process to end at once, unless it has more to do."""
        if prompt.must_be_piped:
            self._await_other_turns()
        elif self._type(prompt.text):
            return self._follow(prompt.text, last=last)
        self.hang_up()
        self.transcript.facts = TurnFacts()
        self._launch(prompt)
        return self._follow(prompt.text, last=last)

    def restore_surroundings(self) -> None:
        """End a process that is no longer in the job's own folder and permission mode.

        No command takes it back there, but a new process starts there.
        """
        now = self.transcript.surroundings
        keeps_folder = self._job.mode is Mode.COMPACT  # as /clear does not
        if now.changed_mode or now.switched_worktree or (now.changed_folder and keeps_folder):
            self._host.log.trace("Claude has changed its folder or mode; starting a new process")
            self._await_other_turns()
            self.hang_up()

    def clear(self) -> None:
        """Empty the context: in this process if that works, or else in the next."""
        before = self._conversations.current
        if self._type("/clear", resetting=True):
            self._follow("/clear")
        if self._conversations.current is before:
            self.forget()

    def compact(self) -> Verdict:
        return self.say(Prompt("/compact"))

    def wait_for_work(self, timeout: float) -> bool:
        """Wait for a turn that starts without us: a loop's fire, or the user's own prompt."""
        if not self._session:
            self._host.reactor.wait(self._host.should_wake, timeout)
            return False
        self.transcript.facts = TurnFacts()
        return self._session.wait_for_work(timeout, self._host.should_wake)

    def follow(self) -> Verdict:
        """See such a turn to its end."""
        return self._follow(None)

    def overspent(self) -> Verdict | None:
        return spending.overspent(self._job, self.transcript, time.time())

    def hang_up(self) -> None:
        """End the process, and keep the conversation."""
        session, self._session = self._session, None
        if session and (draft := session.close(self._let_hooks_finish(session)).strip()):
            self._host.log.note(f"You had typed, but not sent: {draft}")
        if self._servers:
            self._servers.close()
        self.transcript.loop.confirmed = False

    def forget(self) -> None:
        """End the process and the conversation."""
        self.hang_up()
        self._conversations.leave()
        self._conversations.release_left()
        self.transcript.loop.listed([], time.time())
        self.transcript.loop.confirmed = False

    def record_usage(self, run: Run) -> None:
        self.transcript.record_usage(run)
        self._conversations.release_left()
        if conversation := self._conversations.resumable:
            run.session_id, run.transcript = conversation.id, str(conversation.path)
            conversation.step_back(self._settings.transcripts_kept_for)

    def _let_hooks_finish(self, session: Session) -> float:
        """At a normal end, the user's hooks get their time. Returns that for the exit itself."""
        if not (session.is_at_rest and session.alive):
            return EXIT_TIMEOUT
        host, settings = self._host, self._settings.files.merged

        def has_replied() -> bool:
            session.source.read_transcript()
            return bool(self.transcript.first_reply_at)

        if exit_hooks.may_have_async_hooks(settings) and host.reactor.wind_down(has_replied, 2):
            # What began before the first reply has had its time, or is meant to run for ever.
            after = self.transcript.first_reply_at - session.launched_at
            has_finished = exit_hooks.await_async_hooks(
                host.reactor, settings, session.child.pid, after
            )
            if not (has_finished or host.reactor.stopped_by):
                host.log.warn("an async hook of yours ran on for too long, and was ended")
        return exit_hooks.exit_timeout(settings, host.env)

    def _launch(self, prompt: Prompt) -> None:
        job, host, transcript = self._job, self._host, self.transcript
        self._settings.files.reload()
        env = program.environment(host.env, self.may_loop, job.use_credits)
        conversations, identity, usual_mode = self._conversations, [], None
        if conversation := conversations.resumable:
            identity = [f"--resume={conversation.id}"]
            usual_mode = self._prepare_resume(conversation, prompt)
        else:
            transcript.surroundings.start_afresh()
            if not program.names_conversation(job):
                identity = [f"--session-id={conversations.begin().id}"]
        conversations.launched_at, conversations.strayed = time.time(), False
        conversations.note_sent(prompt.text)
        transcript.first_reply_at = 0
        arguments, text = opening(prompt)
        flags = program.flags(job, usual_mode)
        self._servers = NeededServers(job, host.reactor, host.scratch, env)
        if self.may_loop:
            transcript.loop.read_folder_tasks(job.workdir, job.prompt)
        on_plan = payer.may_be_the_plan(env, self._settings.files)
        channel = HookChannel(host.reactor, host.scratch / FOLDER)
        budget = Budget(job, transcript, host.reactor, channel.folder / "steps", on_plan)
        try:
            hooks = [channel.hooks(job.ask_timeout, not job.is_loop), self._servers.hooks()]
            hooks.append(budget.hooks())
            settings = self._settings.for_tui(channel, hooks, self._is_metered or on_plan)
            editor = channel.editor(env.get("VISUAL") or env.get("EDITOR") or "vi")
            child = Child(
                host.reactor,
                [self._program, *settings, *flags, *identity, *arguments],
                cwd=job.workdir,
                env=env | self._servers.env | {"VISUAL": str(editor), "PWD": job.workdir},
                stdin=channel.write("prompt", text) if text else None,
                viewer=self._viewer,
            )
        except OSError:
            budget.close()
            channel.close()
            raise
        host.log.trace(f"started Claude Code as process {child.pid}")
        source = EventSource(
            child, channel, self._config, transcript, conversations.current, conversations.switch
        )
        source.resetting = prompt.text == "/compact"
        self._session = Session(
            host.reactor,
            child,
            channel,
            source,
            transcript,
            budget,
            self._viewer,
            self._report,
            prompt.text,
        )

    def _prepare_resume(self, conversation: Conversation, prompt: Prompt) -> str | None:
        """Returns the permission mode to ask for, since the conversation would bring its own."""
        surroundings = self.transcript.surroundings
        if prompt.continues_work:
            return None
        if surroundings.switched_worktree:
            conversation.leave_worktree()
        usual_mode = surroundings.first_mode if surroundings.changed_mode else None
        surroundings.start_afresh()
        return usual_mode

    def _await_other_turns(self) -> None:
        """Let a person finish typing, and a turn that is not ours come to its end."""
        while (session := self._session) and session.alive:
            session.wait_for_keyboard(self._limits.ask)
            if not session.wait_for_work(self._read_by - monotonic()) or not session.alive:
                break
            self.transcript.facts = TurnFacts()
            self.follow()

    def _type(self, text: str, resetting: bool = False) -> bool:
        """Give the text to the running process, between two turns."""
        while True:
            self._await_other_turns()
            if not (session := self._session) or not session.alive or self._conversations.strayed:
                break
            self.transcript.facts = TurnFacts()
            self._conversations.note_sent(text)
            session.source.resetting = resetting or text == "/compact"
            try:
                taken = session.type(text)
            except OSError:
                taken = False
            if taken:
                return True
            session.source.resetting = False
            if taken is False:
                self._host.log.note("Claude Code does not respond to keys; starting a new one")
                break
        return False

    def _follow(self, prompt: str | None, last: bool = False) -> Verdict:
        session, transcript = self._session, self.transcript
        assert session
        resetting = session.source.resetting
        limits = self._limits
        if self.deadline is not None:
            limits = limits._replace(timeout=self.deadline - monotonic())
        turn = Turn(limits, monotonic(), begun=prompt is None)
        self.mid_turn = True
        end = session.follow(turn, prompt)
        stop = turn.stop
        all_done = last and stop and not stop.error and not session.source.has_schedule
        if end is not End.FINISHED or (all_done and not self._is_metered):
            self.hang_up()  # which also has the transcript written out
        else:
            session.catch_up(turn, prompt != "/clear", self._is_metered)
            session.source.resetting = False
        self.mid_turn = False
        if transcript.windows:
            self._host.log.usage(transcript.windows)
        transcript.loop.turn_ended(time.time())
        self._host.log.trace(f"turn ended: {end}")
        verdict = self._judge(session, turn, end, prompt, resetting)
        is_abandoned_dialog = turn.dialog and not (verdict.finished and turn.person_typed)
        has_failed = not verdict.finished and verdict.is_failure(self._job)
        prompt_failed = has_failed and prompt and not resetting
        if is_abandoned_dialog or prompt_failed or verdict.cause is Cause.MCP_SERVER:
            self.hang_up()  # no telling what state it is in
        return verdict

    def _judge(
        self, session: Session, turn: Turn, end: End, prompt: str | None, resetting: bool
    ) -> Verdict:
        job, transcript, facts, now = self._job, self.transcript, self.transcript.facts, time.time()
        if end is End.OVERSPENT and (overspent := self.overspent()):
            verdict = overspent._replace(warnings=tuple(facts.warnings))
        else:
            verdict = judge(end, turn, facts, prompt, job, self._settings.files, now)
            verdict = spending.with_credits(verdict, job, transcript, now)
        facts.is_persons = session.is_persons_turn(prompt)
        if facts.is_persons:
            self._leave_to_person(verdict)
        elif self._servers and not resetting:
            verdict = self._servers.check(verdict, transcript)
        transcript.checkpoint()
        return verdict._replace(folder=transcript.folder_worked_in(job.workdir))

    def _leave_to_person(self, verdict: Verdict) -> None:
        """Their own question is no part of any run, and the next reset would wipe its answer."""
        self.transcript.roll_back()
        if verdict.answer:
            self._host.log.answer_for_person(verdict.answer)
            reading_time = 3 + len(verdict.answer) / READING_SPEED
            self._read_by = monotonic() + min(reading_time, self._limits.ask)

    def _report(self, state: State) -> None:
        self._host.log.trace(f"{state.phase}: {state.cause}")
        if state.phase is Phase.ASKING:
            self._host.log.activity("waiting for you", state.deadline - monotonic())
        else:
            self._host.log.activity(state.cause if state.phase is Phase.BACKGROUND else "working")
