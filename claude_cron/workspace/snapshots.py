"""Reads the state of a job's worktree, saves it, and returns to an earlier one.

Nothing is reset before it is saved. Each step can be cut off and done again: a ref only gains
commits, and a file is put back only if it is still as it was saved.
"""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from claude_cron.model.errors import UserError
from claude_cron.system.files import move_into, private_folder
from claude_cron.workspace import populate
from claude_cron.workspace.diffs import with_changes
from claude_cron.workspace.git import Git, GitError, nul_separated
from claude_cron.workspace.record import Point
from claude_cron.workspace.repository import OPERATIONS, unfinished_operation
from claude_cron.workspace.secrets import SecretFinder
from claude_cron.workspace.status import Status, is_within, read_status, stage
from claude_cron.workspace.worktree import Worktree

LEFTOVERS = "leftovers"  # the label of what our own commands, such as the check, have written


class Snapshot(NamedTuple):
    tree: str
    commits: list[str]  # that the run has made itself
    unfit: dict[str, str]  # the paths that are not in the tree, each with the reason


class Snapshots:
    def __init__(self, worktree: Worktree, secrets: Iterable[str]) -> None:
        self._worktree, self._git = worktree, worktree.git
        self._secrets = SecretFinder(self._git, secrets, worktree.record.copied)

    def current(self) -> Point:
        """The state in which the user has left the worktree. Their index is not touched."""
        git, worktree, local = self._git, self._worktree, self._worktree.local_paths
        status = read_status(git, local)
        if what := unfinished_operation(worktree.git_dir) or (status.conflicts and "merge"):
            raise UserError(f"{worktree.path} has an unfinished {what}; finish or abort it")
        if status.branch != worktree.branch or not status.head:
            remedy = f"run `git switch {worktree.branch}` there"
            raise UserError(f"{worktree.path} is not on its branch; {remedy}")
        tree = git.tree_of(status.head)
        if not status.paths:
            return Point(status.head, tree, tree, local)
        left_alone = [*local, *self._unfit(status, status.paths, tree)]
        with git.other_index(copy_of=worktree.git_dir / "index") as other:
            index = other("write-tree")
            return Point(status.head, _staged(other, status, left_alone, tree), index, left_alone)

    def pin(self, start: Point) -> None:
        """Keep the user's uncommitted edits from git's garbage collection."""
        git = self._git
        index = git.private_commit(start.staged, [start.commit], "What was staged")
        files = git.private_commit(start.tree, [index], "The worktree before a run")
        git("update-ref", self._worktree.saved_ref("start"), files)

    def gather(self, start: Point, label: str) -> Snapshot:
        """Stage all of a run's work. Its own commits move from the branch to its ref."""
        self._clear_locks(label)
        status, commits = read_status(self._git, start.left_alone), []
        if (status.head, status.branch) != (start.commit, self._worktree.branch):
            commits = self._take_commits(start, label)
            status = read_status(self._git, start.left_alone)
        self._end_operations()
        wanted = {path for path in status.paths if not is_within(path, start.left_alone)}
        unfit = self._unfit(status, wanted, start.tree)
        tree = _staged(self._git, status, [*start.left_alone, *unfit], start.tree)
        return Snapshot(tree, commits, unfit)

    def save(self, start: Point, label: str, tree: str) -> str:
        """Add the tree to the label's ref, and return that commit."""
        git, ref = self._git, self._worktree.saved_ref(label)
        old = git.resolve(ref)
        parent = start.commit if label == LEFTOVERS or not old else old  # theirs go to the reflog
        commit = git.private_commit(tree, [parent], f"Set aside by claude-cron: {label}")
        git.move_ref(ref, commit, old, "set aside")
        return commit

    def add_to_ref(self, label: str, commit: str) -> None:
        git, ref = self._git, self._worktree.saved_ref(label)
        if (old := git.resolve(ref)) and not git.is_ancestor(old, commit):
            commit = git.private_commit(git.tree_of(commit), [commit, old], f"All of {label}")
        git.move_ref(ref, commit, old, "save commits")

    def set_aside(self, start: Point, label: str) -> Snapshot:
        """Save all that differs from the start, and return there. Ignored files stay."""
        git, worktree = self._git, self._worktree
        self._clear_locks(label)
        commits = self._take_commits(start, label)
        self._end_operations()
        git("read-tree", "--reset", start.tree)
        saved = Snapshot(start.tree, commits, {})
        status = read_status(git, start.left_alone)
        # The rules of the start say what is ignored, so they are put back first.
        if rules := {path for path in status.unstaged if os.path.basename(path) == ".gitignore"}:
            saved = self._put_back(start, label, status, rules, saved)
            status = read_status(git, start.left_alone)
        if status.unstaged:
            saved = self._put_back(start, label, status, status.unstaged, saved)
        populate.check_out_submodules(git, worktree.repository.checkout, set(start.left_alone))
        self.restore_index(start)
        return saved

    def restore_index(self, start: Point) -> None:
        """The files are as at the start and all staged; stage only what the user had."""
        if start.staged != start.tree:
            self._git("read-tree", "--reset", start.staged)

    def clear_leftovers(self, point: Point) -> None:
        """Take away what a check has written since all was staged."""
        git = self._git
        self._clear_locks(LEFTOVERS)
        status = read_status(git, point.left_alone)
        is_elsewhere = (status.head, status.branch) != (point.commit, self._worktree.branch)
        if is_elsewhere or status.unstaged or git("write-tree") != point.staged:
            self.set_aside(point, LEFTOVERS)

    @contextmanager
    def undoing(self, point: Point) -> Iterator[None]:
        """For a command of ours between runs. If the user commits meanwhile, all stays."""
        try:
            yield
        finally:
            if self._worktree.tip() == point.commit:
                self.clear_leftovers(point)

    def _put_back(
        self, start: Point, label: str, status: Status, paths: set[str], saved: Snapshot
    ) -> Snapshot:
        git = self._git
        unfit = self._unfit(status, paths, start.tree)
        stage(git, status, paths - unfit.keys())
        staged = git("write-tree")
        tree = with_changes(git, saved.tree, start.tree, staged)
        if tree != saved.tree:
            self.save(start, label, tree)
        for path in unfit:
            self._make_private(path, status, label)
        git("read-tree", "-m", "-u", staged, start.tree)
        if tracked := unfit.keys() - status.untracked - status.repositories:
            git("checkout-index", "--force", "-u", "-z", "--stdin", input=nul_separated(tracked))
        return Snapshot(tree, saved.commits, saved.unfit | unfit)

    def _make_private(self, path: str, status: Status, label: str) -> None:
        git, private = self._git, self._worktree.private_folder(label)
        if path in status.submodules and self._is_at_known_commit(path):
            submodule = git.at(git.folder / path)
            for inner in sorted(read_status(submodule).paths):
                if os.path.lexists(submodule.folder / inner):
                    move_into(private, git.folder, f"{path}/{inner}")
            submodule("reset", "--quiet", "--hard")
            return
        if path in status.submodules:  # its commits may be in the worktree's git directory
            inner_dir = git.at(git.folder / path)("rev-parse", "--absolute-git-dir")
            if not inner_dir.startswith(f"{git.folder / path}/"):
                shutil.copytree(inner_dir, private / f"{path}.git", dirs_exist_ok=True)
        move_into(private, git.folder, path)

    def _unfit(self, status: Status, paths: Iterable[str], tree: str) -> dict[str, str]:
        reasons = {path: self._why_unfit(path, status, tree) for path in sorted(paths)}
        return {path: why for path, why in reasons.items() if why}

    def _why_unfit(self, path: str, status: Status, tree: str) -> str | None:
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
        git = self._git
        commit = git.at(git.folder / submodule).resolve("HEAD")
        users_copy = git.at(self._worktree.repository.checkout / submodule)
        return commit is not None and populate.has_commit(users_copy, commit)

    def _take_commits(self, start: Point, label: str) -> list[str]:
        """Save the commits that are new, and put HEAD and the branch back. The files stay."""
        git, worktree = self._git, self._worktree
        tip = worktree.tip()
        commits: list[str] = []
        for each in dict.fromkeys(filter(None, [tip, git.resolve("HEAD")])):
            if new := git(
                "rev-list", "--reverse", each, "--not", start.commit, *commits[-1:]
            ).split():
                self._save_commits(each, start, label)
                commits += new
        if tip != start.commit:
            git.move_ref(worktree.ref, start.commit, tip, "back to where the run began")
        git("symbolic-ref", "HEAD", worktree.ref)
        return commits

    def _save_commits(self, tip: str, start: Point, label: str) -> None:
        git = self._git
        if self._secrets.is_in_commits([tip], start.commit):
            bundle = private_folder(self._worktree.private_folder(label)) / f"{tip[:12]}.bundle"
            git("update-ref", "--no-deref", "HEAD", tip)  # a bundle needs a name for its tip
            git("bundle", "create", "--quiet", str(bundle), "HEAD", f"^{start.commit}")
            return
        self.add_to_ref(label, tip)

    def _clear_locks(self, label: str) -> None:
        """Clear up after a git that was killed. Ours is the only one at work here now."""
        worktree = self._worktree
        if worktree.path.is_symlink():
            raise GitError(f"{worktree.path} has become a link")
        worktree.repair_link(worktree.private_folder(label))
        common = worktree.repository.common_dir
        refs = worktree.ref, worktree.saved_ref(label)
        for lock in *worktree.git_dir.glob("*.lock"), *(common / f"{ref}.lock" for ref in refs):
            lock.unlink(missing_ok=True)

    def _end_operations(self) -> None:
        for name in OPERATIONS:
            if (path := self._worktree.git_dir / name).is_dir():
                shutil.rmtree(path)
            path.unlink(missing_ok=True)


def _staged(git: Git, status: Status, leaving_out: list[str], as_in: str) -> str:
    """Stage all, and return the tree. It has the paths that are left out as that other one has."""
    left_out = set(leaving_out)
    stage(git, status, (path for path in status.unstaged if not is_within(path, left_out)))
    if unwanted := [f":(literal){path}" for path in status.staged if is_within(path, left_out)]:
        options = "--pathspec-from-file=-", "--pathspec-file-nul"
        git("reset", "--quiet", as_in, *options, input=nul_separated(unwanted))
    return git("write-tree")
