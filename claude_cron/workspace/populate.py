"""Gives a worktree what `git worktree add` leaves out: submodules, and `.worktreeinclude`."""

import os
import shutil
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
    copied = []
    for path in (name.removeprefix("./") for name in os.fsdecode(ignored).split("\0")[:-1]):
        if not os.path.lexists(target := worktree / path):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(checkout.folder / path, target, follow_symlinks=False)
            copied.append(path)
    return copied


def check_out_submodules(git: Git, checkout: Path, leaving_out: set[str]) -> None:
    """Put each submodule that the user's checkout has at its recorded commit.

    They are cloned from there, which needs no network. `git submodule` would write to the
    user's configuration.
    """
    if not (git.folder / ".gitmodules").exists():
        return
    for entry in git.fields("ls-files", "-z", "--stage"):
        if not entry.startswith("160000"):
            continue
        header, _, path = entry.partition("\t")
        source, target, commit = checkout / path, git.folder / path, header.split()[1]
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


def has_commit(git: Git, commit: str) -> bool:
    return (git.folder / ".git").exists() and git.resolve(f"{commit}^{{commit}}") is not None
