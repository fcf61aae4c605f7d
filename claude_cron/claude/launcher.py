"""Starts the TUI processes of one job, each with its arguments, settings and hooks."""

from claude_cron.claude import payer, program
from claude_cron.claude.conversation_keeper import ConversationKeeper
from claude_cron.claude.driver import RunTask
from claude_cron.claude.event_source import EventSource
from claude_cron.claude.host import Host
from claude_cron.claude.isolation import where_to_start
from claude_cron.claude.keyboard import Keyboard
from claude_cron.claude.prompts import Prompt, asks_for_loop, split_for_launch
from claude_cron.claude.resuming import LEAVE_WORKTREE
from claude_cron.claude.session import Session
from claude_cron.claude.session_hooks import SessionHooks
from claude_cron.claude.settings import Settings
from claude_cron.claude.settings_files import SettingsFiles
from claude_cron.model.errors import UserError
from claude_cron.model.job import Job
from claude_cron.model.options import Mode
from claude_cron.system.broadcast import Broadcast
from claude_cron.system.child import Child


class Launcher:
    def __init__(self, job: Job, host: Host, conversations: ConversationKeeper) -> None:
        program.check(job)
        self._job, self._host, self._conversations = job, host, conversations
        self._program = program.find_claude(job.claude, host.env)
        self._viewer = Broadcast(host.reactor, host.scratch, host.mirror)
        self.settings = Settings(job, SettingsFiles(job, self._program, host.env), host.env)
        self.command = [self._program, *job.claude_args, *program.flags(job)]
        self.may_loop = asks_for_loop(job, host.env)
        caps = job.max_cost, job.max_cost_per_day, job.max_usage, job.max_run_cost, host.counts_cost
        self.is_metered = job.mode is not Mode.RESTART or any(caps)
        if job.max_run_cost and (why := self.settings.why_no_meter()):
            raise UserError(f"{job.spell('max_run_cost')} cannot be kept, as {why}")
        self._holds_fires = self.may_loop and job.judges_each_turn
        if self._holds_fires and (why := self.settings.why_no_hooks()):
            raise UserError(f"a /loop cannot wait for each check, as {why}")

    def start(self, task: RunTask, prompt: Prompt) -> Session:
        """Start a process with its first prompt, which may be a reset instead of the task's."""
        job, host, transcript = self._job, self._host, self._conversations.transcript
        self.settings.files.reload(task.folder)
        env = program.environment(task.env, self.may_loop, job.use_credits)
        folder, isolation = where_to_start(job, task, self.settings.files, host.log)
        flags = [*self._open_conversation(prompt), *isolation]
        self._conversations.note_sent(prompt.text)
        transcript.first_reply_at = 0
        if self.may_loop:
            transcript.loop.read_folder_tasks(task.folder, job.prompt)
        arguments, piped = split_for_launch(prompt)
        on_plan = payer.may_be_the_plan(env, self.settings.files)
        hooks = SessionHooks(job, host, task, transcript, on_plan, self._holds_fires)
        channel = hooks.channel
        try:
            hooks.context.offer(prompt.context)
            is_metered = self.is_metered or on_plan
            settings = self.settings.for_tui(channel, hooks.entries, is_metered, env)
            child = Child(
                host.reactor,
                [self._program, *settings, *flags, *arguments],
                cwd=folder,
                env=env | hooks.servers.env | {"PWD": folder},
                stdin=channel.write("prompt", piped) if piped else None,
                viewer=self._viewer,
            )
        except OSError:
            hooks.close()
            raise
        host.log.trace(f"started Claude Code as process {child.pid}")
        source = EventSource(child, channel, self._conversations)
        keyboard = Keyboard(host.reactor, source, prompt.text, self.settings.why_no_editor())
        return Session(host, source, hooks, self._viewer, keyboard, prompt.text)

    def _open_conversation(self, prompt: Prompt) -> list[str]:
        """Resume the current conversation, or else begin one. Returns the flags for that."""
        job, surroundings = self._job, self._conversations.transcript.surroundings
        if not (conversation := self._conversations.resumable):
            surroundings.start_afresh()
            return [*program.flags(job), *self._conversations.begin(job)]
        usual_mode = None
        if not prompt.continues_work:  # the conversation would bring its own folder and mode
            if surroundings.switched_worktree:
                conversation.append(LEAVE_WORKTREE)
            if surroundings.changed_mode:
                usual_mode = surroundings.first_mode
            surroundings.start_afresh()
        return [*program.flags(job, usual_mode), f"--resume={conversation.id}"]
