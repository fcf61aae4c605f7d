"""The repository that a job works on, and the state of its checkouts."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from claude_cron.model.errors import UserError
from claude_cron.workspace.checkouts import checkout_root
from claude_cron.workspace.git import Git

OLDEST_GIT = 2, 38  # for `merge-tree --write-tree`
BRANCHES = "refs/heads/"
# What git keeps in a checkout's own directory while an operation is unfinished.
OPERATIONS = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick or revert",
    "BISECT_START": "bisection",
}


class Repository(NamedTuple):
    git: Git  # in the checkout that holds the job's workdir
    own_dir: Path  # that checkout's git directory
    common_dir: Path  # the one that all its worktrees share
    subfolder: str  # the workdir, from the top of the checkout

    @property
    def checkout(self) -> Path:
        return self.git.folder

    @property
    def worktrees(self) -> Path:
        """Where Claude Code looks for a worktree: in the main checkout, if there is one."""
        is_usual = self.common_dir.name == ".git"
        return (self.common_dir.parent if is_usual else self.checkout) / ".claude" / "worktrees"

    def current_branch(self) -> str:
        """Empty if HEAD is detached."""
        return (self.git.ask("symbolic-ref", "--quiet", "HEAD") or "").removeprefix(BRANCHES)

    def head(self) -> str:
        if commit := self.git.resolve("HEAD"):
            return commit
        raise UserError(f"the repository in {self.checkout} has no commit yet; make a first one")

    def checkout_of(self, branch: str) -> Git | None:
        """The worktree that has the branch checked out."""
        folder = ""
        for line in self.git.fields("worktree", "list", "--porcelain", "-z"):
            if line.startswith("worktree "):
                folder = line.removeprefix("worktree ")
            elif line == f"branch {BRANCHES}{branch}" and os.path.isdir(folder):
                # A submodule's main checkout is listed under its git directory.
                is_ours = branch == self.current_branch()
                return self.git if is_ours else self.git.at(Path(folder))
        return None

    def is_being_rewritten(self, branch: str) -> bool:
        """Whether a rebase or a bisection has it, during which its worktree looks detached."""
        names = "rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"
        folders = self.common_dir, *self.common_dir.glob("worktrees/*")
        files = (folder / name for folder in folders for name in names if (folder / name).exists())
        found = (os.fsdecode(file.read_bytes()).strip().removeprefix(BRANCHES) for file in files)
        return branch in found

    def check_version(self) -> None:
        version = self.git("version")
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
            oldest = ".".join(map(str, OLDEST_GIT))
            raise UserError(f"a worktree needs git {oldest} or later, and this is {version}")


def find_repository(workdir: str, env: Mapping[str, str]) -> Repository:
    if not os.path.isdir(workdir):
        raise UserError(f"there is no folder {workdir}; create it, or change the workdir")
    if not (top := checkout_root(Path(workdir))):
        raise UserError(f"{workdir} is in no git repository; run `git init` there, and commit")
    git = Git(top, env)
    options = "--path-format=absolute", "--git-dir", "--git-common-dir"
    *_, own_dir, common_dir = map(Path, git("rev-parse", *options).split("\n"))
    subfolder = os.path.relpath(os.path.realpath(workdir), top)
    return Repository(git, top / own_dir, top / common_dir, "" if subfolder == "." else subfolder)


def find_again(workdir: str, common_dir: Path, env: Mapping[str, str]) -> Repository:
    """The repository that a job has worked on, though its workdir may be gone by now."""
    if not common_dir.is_dir():
        raise UserError(f"its repository {common_dir} is gone")
    nearest = next(each for each in (Path(workdir), *Path(workdir).parents) if each.is_dir())
    for folder in nearest, common_dir.parent:
        with suppress(UserError):
            if (found := find_repository(str(folder), env)).common_dir == common_dir:
                subfolder = os.path.relpath(os.path.realpath(workdir), found.checkout)
                is_inside = subfolder.split(os.sep)[0] not in (".", "..")
                return found._replace(subfolder=subfolder if is_inside else "")
    raise UserError(f"no checkout of {common_dir} is in {workdir} any more")


def unfinished_operation(git_dir: Path) -> str | None:
    return next((what for name, what in OPERATIONS.items() if (git_dir / name).exists()), None)
