"""Whether Claude Code will stop to ask about a folder. We only ever read its answer."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from claude_cron.claude.settings import read_json
from claude_cron.core.job import Job


def read_state(env: Mapping[str, str]) -> dict[str, Any]:
    """What the user has answered Claude Code so far."""
    return read_json(Path(env.get("CLAUDE_CONFIG_DIR") or "~", ".claude.json").expanduser())


class Trust:
    def __init__(self, env: Mapping[str, str]) -> None:
        projects = read_state(env).get("projects") or {}
        self._trusted = {path for path in projects if projects[path].get("hasTrustDialogAccepted")}
        self._known: dict[str, bool] = {}

    def warning(self, job: Job) -> str | None:
        if job.type == "shell" or job.driver == "print" or "CLAUDE_CONFIG_DIR" in job.env:
            return None
        return self.doubt(job.workdir)

    def doubt(self, folder: str) -> str | None:
        if folder not in self._known:
            self._known[folder] = self._covers(Path(folder).resolve())
        if self._known[folder]:
            return None
        remedies = "run `claude` there once and trust it, or set `driver: print`"
        return f"Claude Code does not trust {folder} yet; {remedies}"

    def _covers(self, folder: Path) -> bool:
        """Trust passes down to subfolders, but not into a repository."""
        for each in folder, *folder.parents:
            if str(each) in self._trusted:
                return True
            if (each / ".git").is_dir():
                return False
        return False
