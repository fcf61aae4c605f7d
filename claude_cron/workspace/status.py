"""What `git status` says of a checkout, and staging what it lists."""

import os
from collections.abc import Collection, Iterable, Set
from contextlib import suppress
from typing import NamedTuple

from claude_cron.workspace.git import Git, nul_separated

_FIELDS_BEFORE_PATH = {"1": 8, "u": 10}  # of a changed file, and of one with a conflict
_MOST_ARGUMENTS, _LARGEST_COMPARED = 200, 10_000_000


class Status(NamedTuple):
    head: str  # empty before the first commit
    branch: str  # empty if HEAD is detached
    staged: set[str]
    edited: set[str]  # tracked files that differ from the index
    untracked: set[str]
    conflicts: set[str]
    repositories: set[str]  # nested ones that are not tracked
    submodules: dict[str, bool]  # those that differ from the index, and whether each is dirty

    @property
    def unstaged(self) -> set[str]:
        return self.edited | self.untracked | self.repositories | set(self.submodules)

    @property
    def paths(self) -> set[str]:
        return self.staged | self.unstaged


def is_within(path: str, others: Collection[str]) -> bool:
    """Whether the path is one of the others, or lies below one."""
    while path and path not in others:
        path = path.rpartition("/")[0]
    return bool(path)


def overlap(some: Set[str], others: Set[str]) -> list[str]:
    """The paths that are in both, or below one in the other."""
    below_others = {path for path in some if is_within(path, others)}
    return sorted(below_others | {path for path in others if is_within(path, some)})


def read_status(git: Git, leaving_out: Collection[str] = ()) -> Status:
    """Unstaged changes at or below the paths in `leaving_out` are not listed."""
    options = "--branch", "--no-ahead-behind", "--no-renames", "--ignore-submodules=none"
    status = Status("", "", set(), set(), set(), set(), set(), {})
    headers, unlisted, leaving_out = {}, [], set(leaving_out)
    for line in git.fields("status", "--porcelain=v2", "-z", *options):
        if line[0] == "#":
            name, _, headers[name] = line[2:].partition(" ")
        elif line[0] == "?":
            unlisted.append(line[2:])
        else:
            _add_tracked(git, status, line, leaving_out)
    # A folder that has taken a tracked file's place is shown only as that file's deletion.
    unlisted += [f"{path}/" for path in status.edited if _is_folder(git, path)]
    wanted = [path for path in unlisted if not is_within(path.rstrip("/"), leaving_out)]
    for path in _with_folders_listed(git, wanted):
        if not is_within(name := path.rstrip("/"), leaving_out):
            (status.repositories if path.endswith("/") else status.untracked).add(name)
    head = headers["branch.oid"].replace("(initial)", "")
    return status._replace(head=head, branch=headers["branch.head"].replace("(detached)", ""))


def stage(git: Git, status: Status, paths: Iterable[str]) -> None:
    """Bring these paths up to date in the index, without a look at any other."""
    paths = set(paths)
    gone = {path for path in paths & status.edited if not _is_file(git, path)}
    if gone:
        git("update-index", "--force-remove", "-z", "--stdin", input=nul_separated(gone))
    if rest := sorted(paths - gone):
        options = "--add", "--remove", "--replace", "-z", "--stdin"
        git("update-index", *options, input=nul_separated(rest))


def hidden_files(git: Git) -> list[str]:
    """The files whose changes git has been told to overlook. A sparse checkout's are not there."""
    flagged = (line[2:] for line in git.fields("ls-files", "-z", "-v") if line[0] not in "HM")
    return [path for path in flagged if os.path.lexists(f"{git.folder}/{path}")]


def _add_tracked(git: Git, status: Status, line: str, leaving_out: Collection[str]) -> None:
    kind, states, submodule, *details, path = line.split(" ", _FIELDS_BEFORE_PATH[line[0]])
    in_index, on_disk = states[0], states[1]
    if in_index != ".":
        status.staged.add(path)
    if kind == "u":
        status.conflicts.add(path)
    if on_disk == "." or is_within(path, leaving_out):
        return
    if submodule[0] == "S" and on_disk == "M":
        status.submodules[path] = submodule[2:] != ".."
    elif not (on_disk == "M" and details[1] == details[2] and _is_blob(git, path, details[4])):
        status.edited.add(path)


def _is_blob(git: Git, path: str, blob: str) -> bool:
    """A file that was committed against its line-end rules shows as edited, though it is not."""
    file = git.folder / path
    with suppress(OSError):
        if not file.is_symlink() and (size := file.stat().st_size) <= _LARGEST_COMPARED:
            if b"\r\n" not in (content := file.read_bytes()):
                return False
            import hashlib  # slow to import

            name = "sha1" if len(blob) == 40 else "sha256"
            return hashlib.new(name, b"blob %d\0%s" % (size, content)).hexdigest() == blob
    return False


def _with_folders_listed(git: Git, paths: list[str]) -> list[str]:
    """Each folder gives way to its files. A nested repository stays, with its slash."""
    if not (folders := {path for path in paths if path.endswith("/")}):
        return paths
    names = {folder.rstrip("/") for folder in folders}
    only = [f":(literal){name}" for name in names] if len(names) <= _MOST_ARGUMENTS else []
    listed = git.fields("ls-files", "-z", "--others", "--exclude-standard", "--", *only)
    inside = [path for path in listed if is_within(path.rstrip("/"), names)]
    return [path for path in paths if path not in folders] + inside


def _is_folder(git: Git, path: str) -> bool:
    return os.path.isdir(file := git.folder / path) and not os.path.islink(file)


def _is_file(git: Git, path: str) -> bool:
    """As git sees it, which follows no link on the way."""
    file = git.folder / path
    is_direct = os.path.realpath(file.parent) == str(file.parent)
    return is_direct and os.path.lexists(file) and not _is_folder(git, path)
