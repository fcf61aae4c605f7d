"""Tracks which conversation a job's Claude Code is in, and claims and releases our transcripts."""

import time
import uuid
from pathlib import Path

from claude_cron.claude import ownership, program
from claude_cron.claude.conversation import Conversation
from claude_cron.claude.host import Host
from claude_cron.claude.transcript_state import TranscriptState
from claude_cron.model.conversation import SavedConversation
from claude_cron.model.job import Job
from claude_cron.model.run import Run


class ConversationKeeper:
    def __init__(self, host: Host, config: Path, transcript: TranscriptState) -> None:
        self._host, self.config, self.transcript = host, config, transcript
        self._left: list[Conversation] = []
        self.current: Conversation | None = None

    @property
    def resumable(self) -> Conversation | None:
        return self.current if self.current and self.current.exists else None

    def begin(self, job: Job) -> list[str]:
        """Begin a conversation, unless the job names its own. Returns the arguments for that."""
        if program.names_conversation(job):
            return []
        return [f"--session-id={self._enter(str(uuid.uuid4()), ours=True).id}"]

    def save(self, job: Job) -> SavedConversation | None:
        """Describe the current conversation for a later driver, if it is ours and resumable."""
        if not (kept := self.resumable) or not kept.ours:
            return None
        loop = ownership.fingerprint(job.prompt) if self.transcript.loop.would_resume else None
        return SavedConversation(kept.id, str(kept.path), list(kept.sent), kept.cost, loop)

    def adopt(self, saved: SavedConversation, job: Job) -> None:
        """Make an earlier driver's conversation the current one, unless a new one has to begin."""
        log, path, sent = self._host.log, Path(saved.path), set(saved.sent)
        if program.names_conversation(job):
            return
        if saved.loop_prompt not in (None, ownership.fingerprint(job.prompt)):
            log.note("the prompt has changed, so a new conversation begins without the old /loop")
            return
        if not path.exists():
            self._host.transcripts.bring_back(path)
            # Only our own are put away, and their prompts may have been redacted since.
            sent.update(ownership.prompts_in(path))
        if not path.exists():
            log.warn("the transcript of its conversation is gone, so a new one began")
        elif ownership.is_users(path, sent):
            log.note("you have taken over its conversation, so a new one begins")
        else:
            conversation = Conversation(saved.id, True, self.transcript)
            self._host.transcripts.claim(conversation.glob(self.config))
            conversation.adopt(path, sent, saved.cost)
            self.current = conversation  # only now, as it could bring its old mode back before
            if saved.loop_prompt is not None:
                self.transcript.loop.expect_resume()

    def note_sent(self, prompt: str) -> None:
        if self.current:
            self.current.sent |= ownership.fingerprints(prompt)

    def switch(self, session_id: str, ours: bool, launched_at: float) -> Conversation:
        """Follow the process into another conversation.

        One that the user opens in our TUI does not become the current one.
        """
        if self.current and self.current.id == session_id:
            return self.current
        if self.current and not ours:
            return Conversation(session_id, ours, self.transcript, since=time.time())
        return self._enter(session_id, ours, since=launched_at)

    def leave(self) -> None:
        conversation, self.current = self.current, None
        self.transcript.context_tokens = 0
        if conversation and conversation.ours:
            self._left.append(conversation)  # Claude Code may have a last row to write

    def release_left(self) -> None:
        while self._left:
            left = self._left.pop()
            self._host.transcripts.release(left.glob(self.config), left.path, left.sent)

    def record_usage(self, run: Run) -> None:
        """Enter in the run's record what it has used, and in which conversation."""
        self.transcript.record_usage(run)
        self.release_left()
        if conversation := self.resumable:
            run.session_id, run.transcript = conversation.id, str(conversation.path)

    def _enter(self, session_id: str, ours: bool, since: float = 0) -> Conversation:
        self.leave()
        self.current = Conversation(session_id, ours, self.transcript, since)
        if ours:
            self._host.transcripts.claim(self.current.glob(self.config))
        return self.current
