"""The log that Claude Code keeps of an MCP server. Only it tells in time whether one is up."""

import json
import os
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from claude_cron.model.text import one_line
from claude_cron.system.operating_system import SYSTEM

WRITE_DELAY = 1  # Claude Code writes it once a second
_FAILURE = re.compile(r"Connection failed.*?: |(?=.*[Aa]uthentication required)")
Entry = dict[str, Any]


def plain_name(server: str) -> str:
    """A server's name in a form to compare: tool names and log folders each escape it."""
    return re.sub(r"[^a-zA-Z0-9]+", "-", server)


class ServerLog:
    """The log of one server, by the process that is about to start."""

    def __init__(self, name: str, env: Mapping[str, str], is_ours: Callable[[Entry], bool]) -> None:
        self.name, self._is_ours = name, is_ours
        self._root = SYSTEM.cache_folder(env) / "claude-cli-nodejs"
        self._earliest = time.strftime("%Y-%m-%dT%H-%M-%S", time.gmtime())  # as files are named
        self._path: Path | None = None
        self._offset = 0
        self._stderr = ""
        self.was_started = False
        self.connected_at: float | None = None
        self.failure = ""

    @property
    def is_settled(self) -> bool:
        return bool(self.connected_at or self.failure)

    def read(self) -> None:
        self._path = self._path or self._find()
        if self._path is None:
            return
        with suppress(OSError, ValueError), self._path.open("rb") as lines:
            lines.seek(self._offset)
            for line in lines:
                self._add(json.loads(line))
                self._offset += len(line)

    def _add(self, entry: Entry) -> None:
        text = str(entry.get("error") or entry.get("debug"))
        if text.startswith("Starting connection"):  # again, if the server has died
            self.was_started, self.connected_at, self._stderr = True, None, ""
        elif text.startswith("Successfully connected"):
            self.connected_at = datetime.fromisoformat(entry["timestamp"]).timestamp()
            self.failure = ""
        elif text.startswith("Server stderr: "):
            self._stderr = text.strip().removeprefix("Server stderr: ").splitlines()[-1]
        elif not self.connected_at and (failure := _FAILURE.match(text)):
            self.was_started = True
            self.failure = one_line(self._stderr or text[failure.end() :])

    def _find(self) -> Path | None:
        for folder in self._root.glob("*/mcp-logs-*"):
            if plain_name(folder.name) == plain_name(f"mcp-logs-{self.name}"):
                for file in sorted(each for each in os.listdir(folder) if each >= self._earliest):
                    with suppress(OSError, ValueError), open(folder / file, "rb") as lines:
                        if self._is_ours(json.loads(lines.readline())):
                            return folder / file
        return None
