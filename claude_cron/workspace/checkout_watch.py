"""Notices changes to the user's own checkout while a run works in its worktree."""

import os
from pathlib import Path

from claude_cron.workspace.observers import Stamp, stamp
from claude_cron.workspace.repository import Repository
from claude_cron.workspace.status import read_status


class CheckoutWatch:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._before = self._look()

    def changes(self) -> dict[str, float]:
        """What has changed since it was last asked, each with the time of that."""
        before, now = self._before, self._look()
        self._before = now
        changed = (name for name in sorted({*before, *now}) if before.get(name) != now.get(name))
        return {name: _changed_at((now.get(name) or before[name])[0]) for name in changed}

    def _look(self) -> dict[str, tuple[Path, Stamp]]:
        """Each thing that can change, with the file whose time tells when."""
        git, own_dir, common_dir, _ = self._repository
        status = read_status(git, [".claude/worktrees"])
        found = {path: (git.folder / path, stamp(git.folder / path)) for path in status.paths}
        found["its HEAD"] = own_dir / "logs/HEAD", (status.head, status.branch)
        found["its index"] = own_dir / "index", tuple(sorted(status.staged))
        for name, file in ("the stash", "logs/refs/stash"), ("git's configuration", "config"):
            found[name] = common_dir / file, stamp(common_dir / file)
        return found


def _changed_at(path: Path) -> float:
    """For a file that is gone, the time is its folder's."""
    return next(each for each in (path, *path.parents) if os.path.lexists(each)).lstat().st_ctime
