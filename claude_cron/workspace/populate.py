"""Gives a worktree what `git worktree add` leaves out: submodules, and `.worktreeinclude`."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from claude_cron.workspace.git import Git, nul_separated

INCLUDE_FILE = ".worktreeinclude"


def copy_included(checkout: Git, worktree: Path) -> list[str]:
    """Copy the ignored files that `.worktreeinclude` matches. Returns their paths."""
    if not (checkout.folder / INCLUDE_FILE).is_file():
        return []
    options = "--others", "--ignored", f"--exclude-from={INCLUDE_FILE}"
    matching = [path for path in checkout.fields("ls-files", "-z", *options) if path[-1] != "/"]
    names = nul_separated(f"./{path}" for path in matching)  # so that a colon is no magic
    ignored = checkout.attempt("check-ignore", "-z", "--stdin", input=names).stdout
    paths = [name.removeprefix("./") for name in os.fsdecode(ignored).split("\0")[:-1]]
    return copy_missing(checkout.folder, worktree, paths)


def copy_missing(checkout: Path, worktree: Path, paths: list[str]) -> list[str]:
    """Returns those that it has copied."""
    missing = [path for path in paths if not os.path.lexists(f"{worktree}/{path}")]
    copied = [path for path in missing if os.path.lexists(checkout / path)]
    for path in copied:
        (worktree / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(checkout / path, worktree / path, follow_symlinks=False)
    return copied


def check_out_submodules(git: Git, checkout: Path, leaving_out: set[str]) -> None:
    """Put each submodule that the user's checkout has at its recorded commit.

    They are cloned from there, which needs no network. `git submodule` would write to the
    user's configuration.
    """
    for path, commit in _submodules(git):
        source, target = checkout / path, git.folder / path
        if path in leaving_out or not (source / ".git").exists():
            continue
        submodule, is_new = git.at(target), not (target / ".git").exists()
        if is_new:
            git.at(checkout)("clone", "--quiet", "--no-checkout", str(source), str(target))
        if is_new or submodule.resolve("HEAD") != commit:
            if not has_commit(submodule, commit):
                submodule("fetch", "--quiet", str(source), commit)
            submodule("checkout", "--quiet", "--detach", commit)
        check_out_submodules(submodule, source, set())


def has_own_commits(git: Git, checkout: Path) -> bool:
    """Whether a submodule here has a commit that the user's copy of it lacks."""
    for path, _ in _submodules(git):
        if (git.folder / path / ".git").exists():
            ours, theirs = git.at(git.folder / path), git.at(checkout / path)
            tips = ours("rev-parse", "HEAD", "--branches", "--glob=refs/stas[h]").split()
            if not all(has_commit(theirs, tip) for tip in tips) or has_own_commits(
                ours, theirs.folder
            ):
                return True
    return False


def has_commit(git: Git, commit: str) -> bool:
    return (git.folder / ".git").exists() and git.resolve(f"{commit}^{{commit}}") is not None


def _submodules(git: Git) -> Iterator[tuple[str, str]]:
    """The path and the recorded commit of each."""
    if (git.folder / ".gitmodules").exists():
        for entry in git.fields("ls-files", "-z", "--stage"):
            if entry.startswith("160000"):
                header, _, path = entry.partition("\t")
                yield path, header.split()[1]
