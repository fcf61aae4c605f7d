"""Whether Claude Code will stop to ask about a folder. We only ever read its answers."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from claude_cron.claude.program import has_flag
from claude_cron.claude.settings_files import SettingsFiles, read_json, section
from claude_cron.model.job import Job
from claude_cron.model.options import DriverName, JobType
from claude_cron.workspace.checkouts import checkout_root, main_checkout


def read_state(env: Mapping[str, str]) -> dict[str, Any]:
    """What the user has answered Claude Code so far."""
    return read_json(Path(env.get("CLAUDE_CONFIG_DIR") or "~", ".claude.json").expanduser())


class Trust:
    def __init__(self, env: Mapping[str, str]) -> None:
        self._projects = section(read_state(env), "projects")
        self._known: dict[str, bool] = {}

    def warning(self, job: Job) -> str | None:
        if (
            job.type is JobType.SHELL
            or job.driver is DriverName.PRINT
            or "CLAUDE_CONFIG_DIR" in job.env
        ):
            return None
        return self.doubt(job.workdir)

    def doubt(self, folder: str) -> str | None:
        if folder not in self._known:
            self._known[folder] = self._covers(Path(folder).resolve())
        if self._known[folder]:
            return None
        return f"Claude Code does not trust {folder} yet; run `claude` there once and trust it"

    def unapproved_servers(self, job: Job, files: SettingsFiles) -> list[str]:
        """The servers of each .mcp.json from the workdir up, on which the user has not decided."""
        folder = Path(job.workdir).resolve()
        answers = files.merged, self._project(main_checkout(folder) or folder)
        if has_flag(job.claude_args, "--strict-mcp-config"):
            return []
        if any(each.get("enableAllProjectMcpServers") for each in answers):
            return []
        decided = {
            name
            for each in answers
            for key in ("enabledMcpjsonServers", "disabledMcpjsonServers")
            for name in each.get(key) or []
        }
        configs = [read_json(each / ".mcp.json") for each in (folder, *folder.parents)]
        return sorted({name for each in configs for name in section(each, "mcpServers")} - decided)

    def _covers(self, folder: Path) -> bool:
        """Whether the folder is trusted, by itself or through another.

        A repository is trusted whole, with its linked worktrees. Otherwise trust passes down to
        subfolders, but not into a repository, nor to a folder whose own settings grant something.
        """
        if self._is_trusted(folder) or self._is_trusted(main_checkout(folder) or folder):
            return True
        granted = section(read_json(folder / ".claude/settings.json"), "permissions")
        if granted.get("allow") or granted.get("additionalDirectories"):
            return False
        root = checkout_root(folder) or Path(folder.root)
        return any(self._is_trusted(each) for each in folder.parents if each.is_relative_to(root))

    def _is_trusted(self, folder: Path) -> bool:
        return bool(self._project(folder).get("hasTrustDialogAccepted"))

    def _project(self, folder: Path) -> dict[str, Any]:
        return section(self._projects, str(folder))
