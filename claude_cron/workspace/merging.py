"""Merges and rewrites commits in the object store alone, so that a conflict changes nothing."""

import os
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
    layout = f"--format=%H%n%P%n%(trailers:key={TRAILER},valueonly,separator=%x20)%n%s"
    options = "-z", "--first-parent", "--reverse", "--no-show-signature", "--ignore-missing"
    records = git.fields("log", *options, layout, tip, "--not", *without, "--")
    parts = (record.split("\n", 3) for record in records)
    return [Commit(id, parents.split(), label, text) for id, parents, label, text in parts]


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


def without_commits(git: Git, line: Sequence[Commit], unwanted: set[str], task_list: str) -> str:
    """Write a line of commits anew without some, of which the first is one. Returns its tip."""
    tip = line[0].parents[0]
    for commit in line:
        if len(commit.parents) > 1:
            raise ConflictError(f"the merge {commit.id[:8]}, which cannot be written anew")
        if commit.id not in unwanted:
            # `merge-tree` finds the base by ancestry, so the tip's tree gets the same parent.
            ours = git.private_commit(git.tree_of(tip), commit.parents, "")
            tree = merged_tree(git, ours, commit.id, task_list)
            layout = "--format=%an%n%ae%n%aI%n%B"
            *author, message = git("log", "-1", "--no-show-signature", layout, commit.id).split(
                "\n", 3
            )
            as_author = git.with_env(**dict(zip(_AUTHOR, author, strict=True)))
            tip = users_commit(as_author, tree, [tip], message)
    return tip


def users_commit(git: Git, tree: str, parents: Sequence[str], message: str) -> str:
    """A commit in the user's name, which is signed if theirs are."""
    signing = ["-S"] if git.ask("config", "--bool", "commit.gpgSign") == "true" else []
    links = (word for parent in parents for word in ("-p", parent))
    return git("commit-tree", *signing, *links, tree, input=message)
