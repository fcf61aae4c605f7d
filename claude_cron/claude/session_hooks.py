"""All the hooks that we give one TUI process, with the objects that answer them."""

from claude_cron.claude.driver import RunTask
from claude_cron.claude.hook_channel import FOLDER, HookChannel
from claude_cron.claude.host import Host
from claude_cron.claude.mcp_servers import NeededServers
from claude_cron.claude.prompt_context import PromptContext
from claude_cron.claude.spending_guard import SpendingGuard
from claude_cron.claude.transcript_state import TranscriptState
from claude_cron.model.job import Job


class SessionHooks:
    def __init__(
        self,
        job: Job,
        host: Host,
        task: RunTask,
        transcript: TranscriptState,
        on_plan: bool,
        holds_fires: bool,
    ) -> None:
        self.servers = NeededServers(job, host, task)
        self.channel = HookChannel(host.reactor, host.scratch / FOLDER, holds_fires)
        self.guard = SpendingGuard(
            job, transcript, host.reactor, self.channel.folder / "steps", on_plan
        )
        self.context = PromptContext(self.channel.folder, task.prompt)
        self.entries = [
            self.channel.hooks(job.ask_timeout, await_tools=job.has_run_tools),
            self.servers.hooks(),
            self.guard.hooks(),
            self.context.hooks(),
        ]

    def close(self) -> None:
        self.context.withdraw()
        self.servers.close()
        self.guard.close()
        self.channel.close()
