"""Tells what has changed in a folder of the user's. Nothing there is written or locked."""

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from claude_cron.model.changes import MOST_LISTED, Changes, FileChange
from claude_cron.workspace import diffs
from claude_cron.workspace.checkouts import checkout_root
from claude_cron.workspace.git import Git
from claude_cron.workspace.secrets import ENV_FILES
from claude_cron.workspace.status import Status, read_status, stage

LOOK_TIMEOUT = 20
# Past these, a file that has changed is counted without its lines.
MOST_READ, LARGEST_READ = 1000, 1_000_000
MOST_WALKED = 200_000
_NOT_WORK = ".claude/worktrees", ".claude/scheduled_tasks.lock"
_NOT_WALKED = ".git", ".claude", ".claude.json", "node_modules", "__pycache__"
Stamp = tuple[object, ...]  # changes when its file does; empty if there is no file


class Observer(ABC):
    root: Path

    @abstractmethod
    def begin(self) -> None:
        """Note how things are now."""

    @abstractmethod
    def files(self) -> list[FileChange]:
        """What has changed since then."""

    def changes(self, files: list[FileChange]) -> Changes:
        return Changes.of(files)

    def patch(self) -> str:
        """As of the last call of `files`."""
        return ""


class FolderObserver(Observer):
    """For a folder that no repository tracks."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._before: dict[str, Stamp] = {}

    def begin(self) -> None:
        self._before = self._stamps()

    def files(self) -> list[FileChange]:
        return _differing(self._before, self._stamps(), self.root)

    def _stamps(self) -> dict[str, Stamp]:
        paths = islice(self._walk(), MOST_WALKED)
        return {os.path.relpath(path, self.root): stamp(Path(path)) for path in paths}

    def _walk(self) -> Iterator[str]:
        for parent, folders, names in os.walk(self.root):
            folders[:] = sorted(name for name in folders if name not in _NOT_WALKED)
            yield from (f"{parent}/{name}" for name in sorted(names) if name not in _NOT_WALKED)


class _Look(NamedTuple):
    head: str
    stamps: dict[str, Stamp]  # of each path that is not as HEAD has it
    tree: str
    unread: set[str]  # those of them that the tree has as they are staged


class CheckoutObserver(Observer):
    """Git writes its trees to a folder of ours, and reads the rest from the repository."""

    def __init__(self, root: Path, env: Mapping[str, str], scratch: Path) -> None:
        self.root, self._objects = root, scratch / "objects"
        self._git = self._writer = Git(root, env, LOOK_TIMEOUT)
        self._index: Path | None = None
        self._before = self._after = _Look("", {}, "", set())

    def begin(self) -> None:
        shutil.rmtree(self._objects, ignore_errors=True)
        self._writer = self._git
        self._before = self._after = self._look(read_status(self._git, _NOT_WORK), None)

    def files(self) -> list[FileChange]:
        before = self._before
        after = self._after = self._look(read_status(self._git, _NOT_WORK), before)
        unread = before.unread | after.unread
        read = diffs.changed_files(self._writer, before.tree, after.tree)
        was = {path: before.stamps.get(path, ()) for path in unread}
        now = {path: after.stamps.get(path) or stamp(self.root / path) for path in unread}
        read = [file for file in read if file.path not in unread]
        return [
            *(f for f in read if not _is_our_output(self.root / f.path)),
            *_differing(was, now, self.root),
        ]

    def changes(self, files: list[FileChange]) -> Changes:
        old, new = self._before.head, self._after.head
        if new in (old, ""):
            return Changes.of(files)
        known = [f"^{old}"] if old else []
        commits = self._git("rev-list", "--reverse", f"-{MOST_LISTED}", new, *known)
        return Changes.of(files, commits.split())

    def patch(self) -> str:
        return diffs.patch(self._writer, self._before.tree, self._after.tree, hiding=ENV_FILES)

    def _look(self, status: Status, earlier: _Look | None) -> _Look:
        stamps = stamps_of(self._git, status)
        if earlier and (status.head, stamps) == (earlier.head, earlier.stamps):
            return earlier
        if status.head and not stamps:
            return _Look(status.head, stamps, status.head, set())
        small = filter(self._is_small, sorted(status.edited) + sorted(status.untracked))
        read = {*islice(small, MOST_READ), *status.conflicts}
        with self._open_writer().other_index(copy_of=self._index) as git:
            stage(git, status, read)
            return _Look(status.head, stamps, git("write-tree"), status.unstaged - read)

    def _is_small(self, path: str) -> bool:
        file = self.root / path
        with suppress(OSError):
            return file.lstat().st_size <= LARGEST_READ and os.access(file, os.R_OK)
        return True

    def _open_writer(self) -> Git:
        if self._writer is self._git:
            self._index, objects = self._git.paths_of("index", "objects")
            (info := self._objects / "info").mkdir(parents=True)
            (info / "alternates").write_bytes(os.fsencode(objects))
            self._writer = self._git.with_env(GIT_OBJECT_DIRECTORY=str(self._objects))
            self._writer.settings = self._git.settings | {"core.fsync": "none"}
        return self._writer


def observer_for(
    folder: Path, env: Mapping[str, str], scratch: Path, is_needed: bool
) -> Observer | None:
    """Where git would see nothing, the files are walked, but only if that is needed."""
    folder, root = folder.resolve(), checkout_root(folder)
    git = Git(folder, env, LOOK_TIMEOUT)
    # A repository for dotfiles has the whole home folder in it, untracked.
    is_for_dotfiles = root == Path.home().resolve()
    if not root or is_for_dotfiles or (folder != root and git.ask("check-ignore", "-q", ".") == ""):
        return FolderObserver(folder) if is_needed else None
    return CheckoutObserver(root, env, scratch)


def stamp(path: Path) -> Stamp:
    try:
        found = path.lstat()
    except OSError:
        return ()
    return found.st_mode, found.st_size, found.st_mtime_ns, found.st_ino


def stamps_of(git: Git, status: Status) -> dict[str, Stamp]:
    """For each path that the status lists. That of a nested repository covers what is in it."""
    stamps = {path: stamp(git.folder / path) for path in status.paths}
    for path in *status.submodules, *status.repositories:
        inner_status = read_status(inner := git.at(git.folder / path), _NOT_WORK)
        stamps[path] = inner_status.head, stamps_of(inner, inner_status)
    return stamps


def _differing(was: Mapping[str, Stamp], now: Mapping[str, Stamp], root: Path) -> list[FileChange]:
    def kind(path: str) -> str:
        return "D" if not now.get(path) else "M" if was.get(path) else "A"

    paths = (path for path in sorted({*was, *now}) if was.get(path, ()) != now.get(path, ()))
    return [FileChange(path, kind(path)) for path in paths if not _is_our_output(root / path)]


def _is_our_output(path: Path) -> bool:
    """Whether the user has sent our own output there, as with `> night.log`."""
    with suppress(OSError):
        return any(os.path.samestat(path.stat(), os.fstat(stream)) for stream in (1, 2))
    return False
