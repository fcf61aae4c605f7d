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
from claude_cron.system.files import private_folder
from claude_cron.workspace import populate
from claude_cron.workspace.diffs import with_changes
from claude_cron.workspace.git import Git, GitError, nul_separated
from claude_cron.workspace.record import Journal, Point
from claude_cron.workspace.repository import BRANCHES, OPERATIONS, unfinished_operation
from claude_cron.workspace.secrets import SecretFinder
from claude_cron.workspace.status import Status, hidden_files, is_within, read_status, stage
from claude_cron.workspace.unfit import UnfitPaths
from claude_cron.workspace.worktree import Worktree

LEFTOVERS = "leftovers"  # the label of what our own commands, such as the check, have written
MOST_LEFTOVERS = 5000  # paths to remember


class Snapshot(NamedTuple):
    tree: str
    commits: list[str]  # that the run has made itself
    unfit: dict[str, str]  # the paths that are not in the tree, each with the reason
    other_branch: str = ""  # that the run has switched to


class Snapshots:
    def __init__(self, worktree: Worktree, secrets: Iterable[str]) -> None:
        self._worktree, self._git = worktree, worktree.git
        self.secrets = SecretFinder(self._git, secrets, worktree.record.copied)
        self._unfit = UnfitPaths(worktree, self.secrets)

    def current(self) -> Point:
        """The state in which the user has left the worktree. Their index is not touched."""
        git, worktree = self._git, self._worktree
        if worktree.is_index_touched():
            worktree.record.hidden = hidden_files(git)
        status = read_status(git, local := worktree.local_paths)
        worktree.note_index()
        if what := unfinished_operation(worktree.git_dir) or (status.conflicts and "merge"):
            raise UserError(f"{worktree.path} has an unfinished {what}; finish or abort it")
        if status.branch != worktree.branch or not status.head:
            remedy = f"run `git switch {worktree.branch}` there"
            raise UserError(f"{worktree.path} is not on its branch; {remedy}")
        tree = git.tree_of(status.head)
        if not status.paths:
            return Point(status.head, tree, tree, local)
        left_alone = [*local, *self._unfit.among(status.paths, status, tree)]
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
        git, left_alone = self._git, set(start.left_alone)
        self._clear_locks(label)
        self._reveal_hidden(start)
        status, taken = read_status(git, left_alone), Snapshot("", [], {})
        if (status.head, status.branch) != (start.commit, self._worktree.branch):
            taken = self._take_commits(start, label)
            status = read_status(git, left_alone)
        self._end_operations()
        wanted = {path for path in status.paths if not is_within(path, left_alone)}
        unfit = self._unfit.among(wanted, status, start.tree)
        return taken._replace(
            tree=_staged(git, status, [*left_alone, *unfit], start.tree), unfit=unfit
        )

    def save(self, start: Point, label: str, tree: str) -> None:
        """Add the tree to the label's ref."""
        git, ref = self._git, self._worktree.saved_ref(label)
        if (old := git.resolve(ref)) and git.tree_of(old) == tree:
            return
        parent = start.commit if label == LEFTOVERS or not old else old  # theirs go to the reflog
        commit = git.private_commit(tree, [parent], f"Set aside by claude-cron: {label}")
        git.move_ref(ref, commit, old, "set aside")

    def add_to_ref(self, label: str, commit: str) -> None:
        git, ref = self._git, self._worktree.saved_ref(label)
        if (old := git.resolve(ref)) and not git.is_ancestor(old, commit):
            commit = git.private_commit(git.tree_of(commit), [commit, old], f"All of {label}")
        git.move_ref(ref, commit, old, "save commits")

    def set_aside(self, start: Point, label: str, gathered: str = "") -> Snapshot:
        """Save all that differs from the start, and return there. Ignored files stay.

        A tree that was gathered is saved too, since it can have files that the start ignores.
        """
        git, worktree = self._git, self._worktree
        self._clear_locks(label)
        saved = self._take_commits(start, label)
        if gathered not in ("", start.tree):
            self.save(start, label, gathered)
        self._end_operations()
        self._reveal_hidden(start)
        git("read-tree", "--reset", start.tree)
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
            record = self._worktree.record
            record.leftovers = sorted(status.unstaged.union(record.leftovers))[:MOST_LEFTOVERS]

    @contextmanager
    def undoing(self, point: Point, is_user_there: bool = False) -> Iterator[None]:
        """Around a command of ours between runs, such as the first check.

        If the user may be editing meanwhile, only what such a command has written before is undone.
        """
        self._worktree.record.journal = Journal(point)
        self._worktree.save()
        try:
            yield
        finally:
            if is_user_there:
                changed = read_status(self._git, point.left_alone).unstaged
                theirs = changed.difference(self._worktree.record.leftovers)
                point = point._replace(left_alone=[*point.left_alone, *theirs])
            self.return_between_runs(point)

    def return_between_runs(self, point: Point) -> None:
        """Close a journal that is not a run's. If the user has committed since, all stays."""
        self._clear_locks(LEFTOVERS)
        if self._worktree.tip() == point.commit:
            self.clear_leftovers(point)
        self._worktree.record.journal = None
        self._worktree.save()

    def _put_back(
        self, start: Point, label: str, status: Status, paths: set[str], saved: Snapshot
    ) -> Snapshot:
        git = self._git
        unfit = self._unfit.among(paths, status, start.tree)
        stage(git, status, paths - unfit.keys())
        staged = git("write-tree")
        tree = with_changes(git, saved.tree, start.tree, staged)
        if tree != saved.tree:
            self.save(start, label, tree)
        for path in unfit:
            self._unfit.move(path, status, self._worktree.private_folder(label))
        git("read-tree", "-m", "-u", staged, start.tree)
        if tracked := unfit.keys() - status.untracked - status.repositories:
            git("checkout-index", "--force", "-u", "-z", "--stdin", input=nul_separated(tracked))
        return saved._replace(tree=tree, unfit=saved.unfit | unfit)

    def _take_commits(self, start: Point, label: str) -> Snapshot:
        """Save the commits that are new, and put HEAD and the branch back. The files stay."""
        git, worktree = self._git, self._worktree
        tip, head = worktree.tip(), git.ask("symbolic-ref", "--quiet", "HEAD") or ""
        tips = [tip] if head == worktree.ref else [tip, git.resolve("HEAD")]
        commits: list[str] = []
        for each in filter(None, tips):
            known = start.commit, *commits[-1:]
            if each not in known and (new := git("rev-list", "--reverse", each, "--not", *known)):
                self._save_commits(each, start, label)
                commits += new.split()
        if tip != start.commit:
            git.move_ref(worktree.ref, start.commit, tip, "back to where the run began")
        if commits or head != worktree.ref:
            git("symbolic-ref", "HEAD", worktree.ref)
        other_branch = "" if head == worktree.ref else head.removeprefix(BRANCHES)
        return Snapshot(start.tree, commits, {}, other_branch)

    def _reveal_hidden(self, start: Point) -> None:
        """A run can tell git to overlook a file, and the check would then see more than we do."""
        if not self._worktree.is_index_touched():
            return
        if hidden := set(hidden_files(self._git)).difference(start.left_alone):
            for option in "--no-assume-unchanged", "--no-skip-worktree":
                self._git("update-index", option, "-z", "--stdin", input=nul_separated(hidden))

    def _save_commits(self, tip: str, start: Point, label: str) -> None:
        git = self._git
        if self.secrets.is_in_commits([tip], start.commit):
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
        for lock in *worktree.git_dir.glob("*.lock"), common / f"{worktree.ref}.lock":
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
