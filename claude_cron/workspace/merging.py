"""Merges and rewrites commits in the object store alone, so that a conflict changes nothing."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from claude_cron.model.errors import UserError
from claude_cron.model.task_list import merge_lists
from claude_cron.model.text import listed
from claude_cron.workspace.diffs import with_entries
from claude_cron.workspace.git import Git, GitError

TRAILER = "Claude-Cron-Run"
_AUTHOR = "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE"


class ConflictError(UserError):
    exit_status = 1


class Commit(NamedTuple):
    id: str
    parents: list[str]
    label: str  # the ID of the run's work; empty for a commit of the user's
    subject: str


def commits_of(git: Git, tip: str, without: Sequence[str]) -> list[Commit]:
    """The first-parent line to the tip, oldest first, less what those commits already have."""
    options = "-z", "--first-parent", "--reverse", "--no-show-signature", "--ignore-missing"
    commits = []
    for record in git.fields("log", *options, "--format=%H%n%P%n%B", tip, "--not", *without, "--"):
        commit, parents, message = record.split("\n", 2)
        # A hook can add a paragraph after ours, and then git sees no trailer there.
        labels = re.findall(rf"(?m)^{TRAILER}: ([\d.]+)", message) or [""]
        commits.append(Commit(commit, parents.split(), labels[-1], message.partition("\n")[0]))
    return commits


def merged_tree(git: Git, ours: str, theirs: str, task_list: str = "") -> str:
    """Raises ConflictError. Marks on neighbouring lines of the task list are no conflict."""
    done = git.attempt("merge-tree", "--write-tree", "-z", "--no-messages", ours, theirs)
    tree, *conflicts = os.fsdecode(done.stdout).split("\0")[:-1] or [""]
    if not done.returncode:
        return tree
    if not tree:
        raise GitError(f"git cannot merge them: {done.stderr.decode(errors='replace').strip()}")
    paths = sorted({line.partition("\t")[2] for line in conflicts})
    if paths == [task_list] and len(conflicts) == 3:
        versions = (git.exactly("cat-file", "blob", line.split()[1]) for line in conflicts)
        if (text := merge_lists(*versions)) is not None:
            blob = git("hash-object", "-w", "--stdin", input=text)
            return with_entries(git, tree, {task_list: (conflicts[1].split()[0], blob)})
    raise ConflictError(f"other changes to {listed(paths) or 'a folder'}")


def is_merged(git: Git, commit: str, into: str) -> bool:
    """Whether merging it would add nothing, as after a merge or a squash."""
    if git.is_ancestor(commit, into):
        return True
    try:
        return merged_tree(git, into, commit) == git.tree_of(into)
    except UserError:
        return False


def replayed(git: Git, commits: Sequence[Commit], onto: str, task_list: str) -> str:
    """Write the commits anew on top of another, as a rebase does. Returns the last."""
    for commit in commits:
        if len(commit.parents) > 1:
            raise ConflictError(f"the merge {commit.id[:8]}, which cannot be written anew")
        # `merge-tree` finds the base by ancestry, so the other side gets the same parent.
        ours = git.private_commit(git.tree_of(onto), commit.parents, "")
        tree = merged_tree(git, ours, commit.id, task_list)
        shown = git("log", "-1", "--no-show-signature", "--format=%an%n%ae%n%aI%n%B", commit.id)
        *author, message = shown.split("\n", 3)
        as_author = git.with_env(**dict(zip(_AUTHOR, author, strict=True)))
        onto = users_commit(as_author, tree, [onto], message)
    return onto


def users_commit(git: Git, tree: str, parents: Sequence[str], message: str) -> str:
    """A commit in the user's name, which is signed if theirs are."""
    signing = ["-S"] if git.ask("config", "--bool", "commit.gpgSign") == "true" else []
    links = (word for parent in parents for word in ("-p", parent))
    return git("commit-tree", *signing, *links, tree, input=message)
