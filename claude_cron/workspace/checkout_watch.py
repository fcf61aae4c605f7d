"""Notices changes to the user's own checkout while a run works in its worktree."""

import math
import os
from pathlib import Path
from time import monotonic

from claude_cron.workspace.observers import Stamp, stamp
from claude_cron.workspace.repository import Repository
from claude_cron.workspace.status import read_status

_STILL_FRESH = 2  # seconds


class CheckoutWatch:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._last: dict[str, tuple[Path, Stamp]] = {}
        self._ended_at, self._is_watching = -math.inf, False

    def begin(self) -> None:
        """A look takes long in a large checkout, so back-to-back runs share one."""
        if monotonic() - self._ended_at > _STILL_FRESH:
            self._last = self._look()
        self._is_watching = True

    def end(self) -> dict[str, float]:
        """What has changed since `begin`, each with the time of that."""
        if not self._is_watching:
            return {}
        self._is_watching = False
        before, now = self._last, self._look()
        self._last, self._ended_at = now, monotonic()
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
