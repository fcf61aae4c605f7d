"""Which conversation a job's TUI is in, across its processes, and the release of earlier ones."""

import time
import uuid
from pathlib import Path

from claude_cron.claude import ownership
from claude_cron.claude.conversation import Conversation
from claude_cron.claude.host import Host
from claude_cron.claude.transcript_state import TranscriptState


class ConversationKeeper:
    def __init__(self, host: Host, config: Path, transcript: TranscriptState) -> None:
        self._host, self._config, self._transcript = host, config, transcript
        self._left: list[Conversation] = []
        self.current: Conversation | None = None
        self.launched_at = 0.0  # of the process
        self.strayed = False  # the user has opened a conversation of their own in our TUI

    @property
    def resumable(self) -> Conversation | None:
        return self.current if self.current and self.current.exists else None

    def begin(self) -> Conversation:
        return self._enter(str(uuid.uuid4()), ours=True)

    def note_sent(self, prompt: str) -> None:
        if self.current:
            self.current.sent |= ownership.fingerprints(prompt)

    def switch(self, session_id: str, ours: bool) -> Conversation:
        """The process has gone on to another conversation."""
        if self.current and self.current.id == session_id:
            self.strayed = False
            return self.current
        self.strayed = not ours and self.current is not None
        if self.strayed:
            return Conversation(session_id, ours, self._transcript, time.time())
        return self._enter(session_id, ours)

    def leave(self) -> None:
        conversation, self.current = self.current, None
        self._transcript.context_tokens = 0
        if conversation and conversation.ours:
            self._left.append(conversation)  # Claude Code may have a last row to write

    def release_left(self) -> None:
        while self._left:
            left = self._left.pop()
            self._host.release(left.glob(self._config), left.path, left.sent)

    def _enter(self, session_id: str, ours: bool) -> Conversation:
        self.leave()
        self.current = Conversation(session_id, ours, self._transcript, self.launched_at)
        if ours:
            self._host.claim(self.current.glob(self._config))
        return self.current
