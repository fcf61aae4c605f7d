"""A job's branch: what awaits review on it, committing to it, and moving it."""

import shlex
from pathlib import Path

from claude_cron.model.text import listed
from claude_cron.system.command import CommandResult, Shell
from claude_cron.workspace import populate
from claude_cron.workspace.diffs import changed_paths, with_changes
from claude_cron.workspace.git import SETTINGS, GitError, command_line
from claude_cron.workspace.merging import Commit, ConflictError, commits_of, is_merged
from claude_cron.workspace.record import Journal, Point
from claude_cron.workspace.repository import BRANCHES
from claude_cron.workspace.status import overlap
from claude_cron.workspace.worktree import Worktree

USERS_EDITS = "Edits made in the worktree between runs"


def kept_tip(worktree: Worktree) -> str | None:
    """The branch's tip, less any commits of a run that has not been judged."""
    if not (worktree.is_ours and (tip := worktree.tip())):
        return None
    journal = worktree.record.journal
    return journal.start.commit if journal and not journal.interrupted_at else tip


def base_tip(worktree: Worktree) -> str | None:
    base = worktree.record.base
    return worktree.repository.git.resolve(BRANCHES + base) if base else None


def awaiting_review(worktree: Worktree) -> list[Commit]:
    """Oldest first. There are none once the base has them, even if it has them squashed."""
    git, tip = worktree.repository.git, kept_tip(worktree)
    if tip in (None, worktree.record.settled):
        return []
    base = base_tip(worktree)
    if tip is None or (base and base != worktree.record.base_seen and is_merged(git, tip, base)):
        return []
    return commits_of(git, tip, [worktree.record.settled, *filter(None, [base])])


def note_if_merged(worktree: Worktree) -> None:
    """If the base has come to have all our work, then nothing up to here awaits review."""
    git, record = worktree.repository.git, worktree.record
    if not (base := base_tip(worktree)) or base == record.base_seen:
        return
    if (tip := kept_tip(worktree)) and tip != record.settled and is_merged(git, tip, base):
        if not git.is_ancestor(tip, base):  # as after a squash; no other ref has these commits
            git("update-ref", worktree.saved_ref(f"merged-{tip[:8]}"), tip)
        record.settled = tip
    record.base_seen = base


def follow_base(worktree: Worktree, now: Point) -> Point:
    """Move to the base's tip if nothing awaits review. Raises ConflictError over an edit."""
    record = worktree.record
    note_if_merged(worktree)
    if now.commit != record.settled or not (base := base_tip(worktree)) or base == now.commit:
        return now
    after = moved(worktree, now, base)
    move(worktree, now, after, f"follow {record.base}")
    record.settled = after.commit
    return after


def moved(worktree: Worktree, now: Point, commit: str) -> Point:
    """The worktree at that commit, with the user's edits. Raises ConflictError if they overlap."""
    git = worktree.git
    old, new = git.tree_of(now.commit), git.tree_of(commit)
    touched = changed_paths(git, old, new)
    edits = changed_paths(git, old, now.tree) | changed_paths(git, old, now.staged)
    if in_the_way := overlap(touched, edits.union(now.left_alone)):
        raise ConflictError(f"uncommitted changes to {listed(in_the_way)} in {worktree.path}")
    tree, staged = (with_changes(git, new, old, each) for each in (now.tree, now.staged))
    return Point(commit, tree, staged, now.left_alone)


def move(worktree: Worktree, now: Point, to: Point, why: str) -> None:
    """Move the branch with its files. If that is cut off, the next process completes it."""
    git, record = worktree.git, worktree.record
    record.journal = Journal(to)
    worktree.save()
    try:
        git.move_ref(worktree.ref, to.commit, now.commit, why)
    except GitError:
        record.journal = None
        worktree.save()
        raise
    git.attempt("update-index", "-q", "--refresh")
    git("read-tree", "-m", "-u", now.commit, to.commit)
    populate.check_out_submodules(git, worktree.repository.checkout, set(now.left_alone))
    record.journal = None
    worktree.save()


def commit_staged(
    worktree: Worktree, start: Point, message: str, shell: Shell, timeout: float
) -> CommandResult:
    """Commit as the user would, with their hooks and their key.

    Their own uncommitted edits get a commit first, so that rejecting the run leaves those.
    """
    git = worktree.git

    def commit(text: str, *options: str, index: Path | None = None) -> CommandResult:
        (file := worktree.own_files / "message").write_text(text, "utf-8", errors="replace")
        words = "-C", str(worktree.path), "commit", "--quiet", "--cleanup=whitespace", *options
        line = shlex.join(command_line(SETTINGS, *words, "--file", str(file)))
        return shell.run(
            f"GIT_INDEX_FILE={shlex.quote(str(index))} {line}" if index else line, timeout
        )

    if start.tree != git.tree_of(start.commit):
        with git.other_index() as other:
            other("read-tree", start.tree)
            done = commit(USERS_EDITS, "--no-verify", index=other.paths_of("index")[0])
        if done.status != 0:
            return done
    return commit(message)


def has_hooks(worktree: Worktree) -> bool:
    """Whether a commit may run a hook, which may change files."""
    git = worktree.git.with_env()
    git.settings = SETTINGS  # ours would turn them off
    if git.ask("config", "--get-regexp", r"^(core\.hookspath|hook\..*)$"):
        return True
    hooks = worktree.repository.common_dir.glob("hooks/*commit*")
    return any(hook.suffix != ".sample" for hook in hooks)
