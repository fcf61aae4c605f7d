"""What can change around a session as it goes on: its folder, permission mode and MCP servers."""

from typing import Any


class Surroundings:
    def __init__(self) -> None:
        self.mode: str | None = None
        self.worktree: str | None = None
        self.first_mode: str | None = None  # of the first process, so it is the job's own
        self.switched_worktree = self._switched_mode = False
        self.failed_servers: list[str] = []
        self._folder: str | None = None
        self._first_folder: str | None = None

    @property
    def changed_mode(self) -> bool:
        return self._switched_mode or self.first_mode not in (None, self.mode)

    @property
    def changed_folder(self) -> bool:
        return self._folder != self._first_folder

    def start_afresh(self) -> None:
        """Reset for a new process, which starts in the job's own folder and mode."""
        self.mode, self.worktree = self.first_mode, None
        self.switched_worktree = self._switched_mode = False
        self._folder = self._first_folder = None
        self.failed_servers = []

    def add(self, row: dict[str, Any]) -> None:
        """Take a row of the main conversation."""
        if (failed := row.get("attachment", {}).get("failedMcpServers")) is not None:
            self.failed_servers = [server["name"] for server in failed]
        if row.get("type") == "worktree-state":
            self.worktree = (row.get("worktreeSession") or {}).get("worktreePath")
        if row.get("type") in ("user", "permission-mode"):
            self.mode = row.get("permissionMode", self.mode)
            # Older releases can write the row for plan mode before the prompt that led there.
            if row["type"] == "user" or self.mode != "plan":
                self.first_mode = self.first_mode or row.get("permissionMode")
        if row.get("type") in ("user", "assistant"):
            self._folder = row.get("cwd", self._folder)
            self._first_folder = self._first_folder or self._folder

    def tool_used(self, tool: str) -> None:
        """Take a successful call, since the row that states a new mode can come after the turn."""
        if tool in ("EnterPlanMode", "ExitPlanMode"):
            self.mode, self._switched_mode = "plan" if tool == "EnterPlanMode" else "default", True
        elif tool in ("EnterWorktree", "ExitWorktree"):
            self.switched_worktree = True
