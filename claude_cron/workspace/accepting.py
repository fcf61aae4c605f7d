"""Brings a job's branch into another, or else changes nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from claude_cron.model.errors import BusyError, UserError
from claude_cron.model.task_list import merge_lists
from claude_cron.model.text import listed
from claude_cron.system.files import replace_content
from claude_cron.workspace.diffs import changed_paths
from claude_cron.workspace.git import Git
from claude_cron.workspace.merging import Commit, ConflictError, merged_tree, replayed, users_commit
from claude_cron.workspace.repository import BRANCHES, unfinished_operation
from claude_cron.workspace.status import overlap, read_status
from claude_cron.workspace.worktree import Worktree


def check_at_rest(git: Git) -> None:
    """Raises unless the checkout is on a branch, with no operation half done."""
    if what := unfinished_operation(git.folder / git("rev-parse", "--git-dir")):
        raise BusyError(f"{git.folder} has an unfinished {what}; finish or abort it first")
    if git.ask("symbolic-ref", "--quiet", "HEAD") is None:
        raise BusyError(f"{git.folder} has a detached HEAD; switch to a branch first")


def bring_in(worktree: Worktree, commits: list[Commit], branch: str, task_list: str) -> bool:
    """Returns whether the result is a tree that no check has seen."""
    git, ref = worktree.repository.git, BRANCHES + branch
    if branch == worktree.branch or git.ask("show-ref", "--verify", "--quiet", ref) is None:
        raise UserError(f"there is no branch {branch} to bring it into; name one with --into")
    check_at_rest(git)
    if worktree.repository.is_being_rewritten(branch):
        raise BusyError(f"another worktree is rebasing or bisecting {branch}; finish that first")
    if holder := worktree.repository.checkout_of(branch):
        check_at_rest(holder)
    old = git("rev-parse", "--verify", ref)
    try:
        new = _joined(git, old, commits, f"Merge branch '{worktree.branch}'\n", task_list)
    except ConflictError as error:
        remedy = f"`git merge {worktree.branch}` lets you resolve that"
        raise ConflictError(f"it conflicts with {error} on {branch}; {remedy}") from None
    if holder:
        _fast_forward(holder, old, new, task_list)
    else:
        git.move_ref(ref, new, old, f"accept {worktree.branch}")
    return new not in (old, commits[-1].id)


def _joined(git: Git, old: str, commits: list[Commit], message: str, task_list: str) -> str:
    """A commit that has the old one and those commits, and nothing else."""
    if git.is_ancestor(tip := commits[-1].id, old):
        return old
    # A merge would also bring what our branch began from, such as a commit that was since dropped.
    if not git.is_ancestor(commits[0].parents[0], old):
        return replayed(git, commits, old, task_list)
    if git.is_ancestor(old, tip):
        return tip
    return users_commit(git, merged_tree(git, old, tip, task_list), [old, tip], message)


def _fast_forward(git: Git, old: str, new: str, task_list: str) -> None:
    status, touched = read_status(git), changed_paths(git, old, new)
    if status.conflicts:
        raise BusyError(f"{git.folder} has unresolved conflicts; resolve them first")
    edits = set(overlap(touched, status.paths - status.submodules.keys()))  # whose files stay
    with _keeping_edits_to_list(git, old, new, task_list if task_list in edits else "") as kept:
        if edits := edits - kept:
            problem = f"it would overwrite your changes to {listed(sorted(edits))} in {git.folder}"
            raise ConflictError(f"{problem}; commit or stash them first")
        options = "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore"
        git("merge", *options, "--no-squash", "--no-verify-signatures", new)


@contextmanager
def _keeping_edits_to_list(git: Git, old: str, new: str, path: str) -> Iterator[set[str]]:
    """Let a merge pass over a task list with uncommitted edits, and then add its marks to them.

    Git leaves a file alone if the index already has its new version. Yields the path, if so.
    """
    revisions = f"{old}:{path}", f"{new}:{path}", f":0:{path}"
    blobs = [blob for each in revisions if path and (blob := git.resolve(each))]
    if len(blobs) < len(revisions) or not (file := git.folder / path).is_file():
        yield set()
        return
    before, after, staged = (git.exactly("cat-file", "blob", blob) for blob in blobs)
    if (to_stage := merge_lists(before, staged, after)) is None:
        yield set()
        return
    mode = git("ls-files", "--stage", "--", f":(literal){path}").split()[0]

    def put_in_index(blob: str) -> None:
        git("update-index", "--cacheinfo", mode, blob, path)

    put_in_index(blobs[1])
    try:
        yield {path}
    except BaseException:
        put_in_index(blobs[2])
        raise
    put_in_index(git("hash-object", "-w", "--stdin", input=to_stage))
    marked = merge_lists(before, os.fsdecode(file.read_bytes()), after)
    replace_content(file, os.fsencode(marked or ""))
