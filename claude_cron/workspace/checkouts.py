"""Finds the checkout around a folder from its files alone, which is quicker than asking git."""

import os
from contextlib import suppress
from pathlib import Path


def checkout_root(folder: Path) -> Path | None:
    """The top of the checkout or linked worktree that holds the folder."""
    folder = folder.resolve()
    return next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), None)


def main_checkout(folder: Path) -> Path | None:
    """The top of the checkout that holds the folder, or that its linked worktree belongs to."""
    if (root := checkout_root(folder)) is None:
        return None
    with suppress(OSError, ValueError):
        git_dir = root / (root / ".git").read_text().removeprefix("gitdir:").strip()
        common = (git_dir / (git_dir / "commondir").read_text().strip()).resolve()
        return common.parent if common.name == ".git" else common
    return root


def counterpart(workdir: str, worktree: str | None) -> str:
    """The folder of the worktree that stands for the workdir."""
    if not worktree or not os.path.isdir(worktree):
        return workdir
    folder = Path(workdir).resolve()
    inside = worktree / folder.relative_to(checkout_root(folder) or folder)
    return str(inside) if inside.is_dir() else worktree
