"""Sends prompts to Claude Code's TUI and judges their turns, in as many processes as that takes."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from claude_cron.claude import exit_hooks, program, spending
from claude_cron.claude.conversation_keeper import ConversationKeeper
from claude_cron.claude.driver import RunTask
from claude_cron.claude.host import Host
from claude_cron.claude.launcher import Launcher
from claude_cron.claude.prompts import CLEAR, RESETS, Prompt
from claude_cron.claude.session import Session, Typing, never
from claude_cron.claude.transcript_state import TranscriptState
from claude_cron.claude.tui_verdict import judge
from claude_cron.claude.turn import End, Limits, Turn
from claude_cron.claude.turn_facts import TurnFacts
from claude_cron.model.job import Job
from claude_cron.model.options import Mode
from claude_cron.model.outcome import Cause, Outcome, Verdict
from claude_cron.model.run import Run
from claude_cron.system.clock import awake_time
from claude_cron.system.processes import EXIT_TIMEOUT

READING_SPEED = 20  # characters a second
_FAILURES = Outcome.FAILED, Outcome.BLOCKED, Outcome.AUTH, Outcome.TIMEOUT


class Tui:
    def __init__(self, job: Job, host: Host) -> None:
        self._job, self._host = job, host
        self.transcript = TranscriptState(host.log.trace)
        self.conversations = ConversationKeeper(host, program.config_dir(host.env), self.transcript)
        self.launcher = Launcher(job, host, self.conversations)
        self.mid_turn = False
        self._settings = self.launcher.settings
        self._session: Session | None = None
        self._task = RunTask(Prompt(job.prompt), job.workdir, host.env, math.inf)  # the latest one
        self._deadline: float | None = None  # of the run, which may take several turns
        self._read_by = 0.0  # when a person will have read the answer to their own question
        self._warned: set[str] = set()

    @property
    def pid(self) -> int | None:
        return self._session.pid if self._session and self._session.alive else None

    @property
    def can_resume(self) -> bool:
        return self.conversations.resumable is not None

    @contextmanager
    def working_on(self, task: RunTask) -> Iterator[None]:
        """The turns within share the task's timeout."""
        if task.folder != self._task.folder:
            self.end_process()
        self._task, self._deadline = task, awake_time() + task.timeout
        try:
            yield
        finally:
            self._deadline = None

    def send(self, prompt: Prompt, *, is_last: bool = False) -> Verdict:
        """Have a turn. After the last, the process ends at once, unless it has more to do."""
        if prompt.must_be_piped:
            self.await_other_turns()
        elif self._type(prompt):
            return self._follow(prompt.text, is_last)
        self.end_process()
        self.transcript.facts = TurnFacts()
        self._session = self.launcher.start(self._task, prompt)
        return self._follow(prompt.text, is_last)

    def clear(self) -> None:
        """Empty the context: in this process if that works, or else in the next."""
        before = self.conversations.current
        if self._type(Prompt(CLEAR)):
            self._follow(CLEAR)
        if self.conversations.current is before:
            self.end_conversation()

    def wait_for_work(self, timeout: float, should_wake: Callable[[], bool] = never) -> bool:
        """Wait for a turn that starts without us: a loop's fire, or the user's own prompt."""
        if not self._session:
            self._host.reactor.wait(should_wake, timeout)
            return False
        self.transcript.facts = TurnFacts()
        return self._session.wait_for_turn(timeout, should_wake)

    def follow(self, context: str = "") -> Verdict:
        """Follow a turn that has started without us to its end."""
        assert self._session
        self._session.source.let_prompt_pass(context)
        return self._follow(None)

    def await_other_turns(self) -> bool:
        """Let a person finish typing, and a turn that is not ours come to its end.

        Returns whether one of those turns was a person's.
        """
        had_person = False
        while (session := self._session) and session.alive:
            session.wait_for_keyboard(self._job.ask_timeout)
            if not session.wait_for_work(self._read_by - monotonic()) or not session.alive:
                break
            if self.end_if_fire_waits():
                break
            self.transcript.facts = TurnFacts()
            self.follow()
            had_person |= self.transcript.facts.is_persons
        return had_person

    def end_if_fire_waits(self) -> bool:
        """A fire that nobody would judge must not run, and only the process's end withdraws it."""
        if waits := bool(self._session and self._session.has_waiting_fire):
            self._host.log.trace("a fire of the loop is in the way; starting a new process")
            self.end_process()
        return waits

    def will_continue(self) -> bool:
        """Whether Claude Code means to go on by itself when the usage limit resets."""
        return self._session is not None and self._session.will_continue()

    def restore_surroundings(self) -> None:
        """End a process that is no longer in the job's own folder and permission mode.

        No command takes it back there, but a new process starts there.
        """
        now = self.transcript.surroundings
        keeps_folder = self._job.mode is Mode.COMPACT  # /clear undoes a `cd`
        if now.changed_mode or now.switched_worktree or (now.changed_folder and keeps_folder):
            self._host.log.trace("Claude has changed its folder or mode; starting a new process")
            self.await_other_turns()
            self.end_process()

    def end_process(self) -> None:
        """End the process, and keep the conversation."""
        session, self._session = self._session, None
        if session and (draft := session.close(self._let_hooks_finish(session)).strip()):
            self._host.log.note(f"You had typed, but not sent: {draft}")
        self.transcript.loop.confirmed = False

    def end_conversation(self) -> None:
        """End the process, and put the transcript away."""
        self.end_process()
        self.conversations.leave()
        self.conversations.release_left()
        self.transcript.loop.forget_tasks()

    def record_usage(self, run: Run) -> None:
        self.conversations.record_usage(run)
        if conversation := self.conversations.resumable:
            conversation.backdate(self._settings.transcripts_kept_for)

    def _let_hooks_finish(self, session: Session) -> float:
        """At a normal end, wait for the user's async hooks. Returns the timeout for the exit."""
        if not (session.is_at_rest and session.alive):
            return EXIT_TIMEOUT
        reactor, settings = self._host.reactor, self._settings.files.merged

        def has_replied() -> bool:
            session.source.read_transcript()
            return bool(self.transcript.first_reply_at)

        if exit_hooks.may_have_async_hooks(settings) and reactor.wind_down(has_replied, 2):
            # What began before the first reply has had its time, or is meant to run for ever.
            after = self.transcript.first_reply_at - session.source.launched_at
            has_finished = exit_hooks.await_async_hooks(reactor, settings, session.pid, after)
            if not (has_finished or reactor.stopped_by):
                self._host.log.warn("an async hook of yours ran on for too long, and was ended")
        return exit_hooks.exit_timeout(settings, self._task.env)

    def _type(self, prompt: Prompt) -> bool:
        """Give the prompt to the running process, between two turns. False if that cannot be."""
        result = Typing.OVERTAKEN
        while result is Typing.OVERTAKEN:
            self.await_other_turns()
            if not (session := self._session) or not session.can_take(prompt):
                return False
            if why := session.why_no_typing():
                self._warn_once(f"each prompt needs a new Claude Code, as {why}")
                return False
            self.transcript.facts = TurnFacts()
            self.conversations.note_sent(prompt.text)
            result = session.send(prompt)
        if result is Typing.IGNORED:
            self._host.log.note("Claude Code does not respond to keys; starting a new one")
        return result is Typing.TAKEN

    def _warn_once(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            self._host.log.warn(warning)

    def _follow(self, prompt: str | None, is_last: bool = False) -> Verdict:
        """Follow a turn to its end. `prompt` is None for one that we did not start."""
        job, session, transcript = self._job, self._session, self.transcript
        assert session
        timeout = job.timeout or math.inf
        if self._deadline is not None:
            timeout = self._deadline - awake_time()
        limits = Limits(timeout, job.stall_timeout, job.ask_timeout, job.idle_seconds)
        turn = Turn(limits, awake_time(), begun=prompt is None)
        self.mid_turn = True
        end = session.follow(turn, prompt)
        all_done = is_last and turn.stop and not turn.stop.error and not session.source.has_schedule
        if end is not End.FINISHED or (all_done and not self.launcher.is_metered):
            self.end_process()  # which also has the transcript written out
        else:
            session.catch_up(turn, prompt != CLEAR or bool(turn.prompts), self.launcher.is_metered)
        self.mid_turn = False
        if transcript.windows:
            self._host.log.usage(transcript.windows)
        transcript.loop.turn_ended(time.time())
        self._host.log.trace(f"turn ended: {end}")
        verdict = self._judge(session, turn, end, prompt)
        if _leaves_process_in_doubt(verdict, turn, prompt):
            self.end_process()
        return verdict

    def _judge(self, session: Session, turn: Turn, end: End, prompt: str | None) -> Verdict:
        job, transcript, facts, now = self._job, self.transcript, self.transcript.facts, time.time()
        if end is End.OVERSPENT and (overspent := spending.overspent(job, transcript, now)):
            verdict = overspent._replace(warnings=tuple(facts.warnings))
        else:
            verdict = judge(end, turn, facts, prompt, job, self._settings.files, now)
            verdict = spending.with_credits(verdict, job, transcript, now)
        facts.is_persons = session.is_persons_turn(prompt)
        if facts.is_persons:
            self._leave_to_person(verdict)
        elif prompt not in RESETS:
            verdict = session.hooks.servers.check(verdict, transcript)
            if prompt and verdict.finished:
                session.hooks.context.warn_if_missed(self._host.log, self._settings)
        transcript.checkpoint()
        return verdict._replace(folder=transcript.folder_worked_in(self._task.folder))

    def _leave_to_person(self, verdict: Verdict) -> None:
        """Keep a person's question out of the run, and its answer safe from the next reset."""
        self.transcript.roll_back()
        if verdict.answer:
            self._host.log.answer_for_person(verdict.answer)
            reading_time = 3 + len(verdict.answer) / READING_SPEED
            self._read_by = monotonic() + min(reading_time, self._job.ask_timeout)


def _leaves_process_in_doubt(verdict: Verdict, turn: Turn, prompt: str | None) -> bool:
    """Whether there is no telling what state the process is in after this turn."""
    is_abandoned_dialog = turn.dialog and not (verdict.finished and turn.person_typed)
    has_failed = verdict.outcome in _FAILURES and not verdict.transient
    prompt_failed = has_failed and prompt not in (None, *RESETS)
    return bool(is_abandoned_dialog) or prompt_failed or verdict.cause is Cause.MCP_SERVER
