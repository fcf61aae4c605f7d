"""What a ref cannot hold, or must not. It is moved to a private folder instead."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from claude_cron.system.files import move_into
from claude_cron.workspace.populate import has_commit
from claude_cron.workspace.secrets import SecretFinder
from claude_cron.workspace.status import Status, read_status
from claude_cron.workspace.worktree import Worktree


class UnfitPaths:
    def __init__(self, worktree: Worktree, secrets: SecretFinder) -> None:
        self._git, self._checkout = worktree.git, worktree.repository.checkout
        self._secrets = secrets

    def among(self, paths: Iterable[str], status: Status, tree: str) -> dict[str, str]:
        """Each with the reason. A secret that a file has in that tree already does not count."""
        reasons = {path: self._why(path, status, tree) for path in sorted(paths)}
        return {path: why for path, why in reasons.items() if why}

    def move(self, path: str, status: Status, private: Path) -> None:
        git = self._git
        if path not in status.submodules:
            move_into(private, git.folder, path)
            return
        submodule = git.at(git.folder / path)
        if self._is_at_known_commit(path):
            for inner in sorted(read_status(submodule).paths):
                if os.path.lexists(submodule.folder / inner):
                    move_into(private, git.folder, f"{path}/{inner}")
            submodule("reset", "--quiet", "--hard")
            return
        its_commits = Path(submodule("rev-parse", "--absolute-git-dir"))
        if not its_commits.is_relative_to(submodule.folder):  # as `git submodule` has it
            shutil.copytree(its_commits, private / f"{path}.git", dirs_exist_ok=True)
        move_into(private, git.folder, path)

    def _why(self, path: str, status: Status, tree: str) -> str | None:
        folder = self._git.folder / path
        if path in status.conflicts:
            return "has an unresolved conflict"
        if folder.is_symlink() or not os.path.lexists(folder / ".git"):
            return self._secrets.why_private(path, tree)
        if path in status.repositories:
            return "is a repository of its own"
        if status.submodules.get(path):
            return "is a submodule with uncommitted changes"
        return None if self._is_at_known_commit(path) else "is at a commit that only it has"

    def _is_at_known_commit(self, submodule: str) -> bool:
        commit = self._git.at(self._git.folder / submodule).resolve("HEAD")
        return commit is not None and has_commit(self._git.at(self._checkout / submodule), commit)
