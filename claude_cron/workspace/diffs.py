"""The difference between two trees: its files, and its patch."""

import os
from collections.abc import Iterable, Set

from claude_cron.model.changes import FileChange
from claude_cron.workspace.git import Git

LONGEST_PATCH = 5_000_000
PATCH_IS_CUT = "\n… (the rest of the diff is left out)\n"
_DIFF = "-c", "core.bigFileThreshold=5m", "diff-tree", "-r", "--ignore-submodules=none"


def changed_files(git: Git, before: str, after: str) -> list[FileChange]:
    if before == after:
        return []
    fields = git.fields(*_DIFF, "-z", "--raw", "--numstat", before, after)
    raw, counts = fields[: len(fields) // 3 * 2], fields[len(fields) // 3 * 2 :]
    files = []
    for header, line in zip(raw[::2], counts, strict=True):
        added, removed, path = line.split("\t", 2)
        kind = header[-1] if header[-1] in "AD" else "M"
        is_text = added != "-"
        files.append(FileChange(path, kind, *((int(added), int(removed)) if is_text else ())))
    return files


def patch(git: Git, before: str, after: str, hiding: Iterable[str] = ()) -> str:
    """Files whose names match a glob in `hiding` are left out."""
    if before == after:
        return ""
    paths = [f":(exclude,glob)**/{glob}" for glob in hiding]
    content = git.beginning_of(*_DIFF, "-p", "-M", before, after, "--", *paths, limit=LONGEST_PATCH)
    return content.decode(errors="replace") + (
        PATCH_IS_CUT if len(content) == LONGEST_PATCH else ""
    )


def whole_patch(git: Git, before: str, after: str) -> str:
    """As `git apply` takes it. Empty if the repository no longer has those trees."""
    return os.fsdecode(git.attempt("diff-tree", "-r", "-p", "-M", "--binary", before, after).stdout)


def changed_paths(git: Git, before: str, after: str) -> set[str]:
    return set(git.fields(*_DIFF, "-z", "--name-only", before, after))


def with_changes(git: Git, tree: str, before: str, after: str, only: Set[str] | None = None) -> str:
    """The tree, with each file that differs between the two others as the later one has it."""
    if before == after:
        return tree
    if tree == before and only is None:
        return after
    fields = git.fields(*_DIFF, "-z", "--raw", before, after)
    entries = {}
    for header, path in zip(fields[::2], fields[1::2], strict=True):
        _, mode, _, blob, _ = header.split()
        if only is None or path in only:
            entries[path] = mode, blob
    return with_entries(git, tree, entries)


def with_entries(git: Git, tree: str, entries: dict[str, tuple[str, str]]) -> str:
    """The tree with these files, each with its mode and blob. A mode of zeros removes one."""
    lines = "".join(f"{mode} {blob}\t{path}\0" for path, (mode, blob) in entries.items())
    with git.other_index() as other:
        other("read-tree", tree)
        other("update-index", "--replace", "-z", "--index-info", input=lines)
        return other("write-tree")
