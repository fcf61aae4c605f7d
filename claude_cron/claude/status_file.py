"""The file in which a running Claude Code says whether it is busy."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from claude_cron.claude.settings_files import read_json


class StatusFile:
    def __init__(self, config: Path, pid: int) -> None:
        self.config = config
        self._pid = pid
        self._launched_ms = (time.time() - 1) * 1000
        self._path: Path | None = None

    def read(self, session_id: str | None) -> dict[str, Any]:
        if self._path:
            return read_json(self._path)
        for path in self.config.glob("sessions/*.json"):
            content = read_json(path)
            if content.get("startedAt", 0) >= self._launched_ms and (
                content.get("sessionId", "") == session_id or self._is_ours(content.get("pid"))
            ):
                self._path = path
                return content
        return {}

    def _is_ours(self, pid: Any) -> bool:
        """Whether that is our child, or a Claude Code that our child has started as a wrapper."""
        with suppress(OSError, TypeError):
            return os.getsid(pid) == self._pid
        return False
