"""The files that one job's globs match, and what the system's notices mean for them.

A notice does not say whether a file was touched or only given other attributes, nor what was in a
folder that is gone. So each file's time and size are kept, to compare with.

All that is here runs as a task of system/folder_tasks.py, one at a time.
"""

import errno
import os
import stat
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePath

from claude_cron.model.globs import Globs
from claude_cron.system.approach import approach
from claude_cron.system.file_watcher import cannot_watch
from claude_cron.system.folder_tasks import Steps
from claude_cron.system.notices import Listener, Notice, NoticeKind, NoticeSource
from claude_cron.system.spelling import folding_at, real_path

_FOLDER = -1  # in place of a file's stamp, which as a hash is never that
type Changes = dict[str, str]  # `add`, `change` or `unlink` for each path, the latest last


def note_change(changes: Changes, path: str, kind: str) -> None:
    was_added = changes.pop(path, None) == "add" and kind == "change"
    changes[path] = "add" if was_added else kind


@dataclass
class Findings:
    changes: Changes = field(default_factory=dict)
    changed_at: float = 0  # the latest of them
    trouble: str = ""


class WatchedFiles:
    def __init__(
        self,
        globs: Sequence[str],
        workdir: str,
        source: NoticeSource,
        listener: Listener,
        is_ours: Callable[[str], object],
    ) -> None:
        self._written, self._workdir = globs, workdir
        self._source, self._listener, self._is_ours = source, listener, is_ours
        self._globs = Globs((), workdir)
        self._folders: dict[str, dict[str, int]] = {}  # each that is watched, with its entries
        self._places: dict[str, tuple[int, int]] = {}  # where scans begin: each device and inode
        self._found = Findings()
        self._trouble = ""  # why some folder could not be watched
        self._is_over_limit = False
        self._first_scan_since: int | None = time.time_ns()

    def update(self, notices: Sequence[Notice]) -> Steps[Findings]:
        """What has changed since the last call. With no notices, failed watches are tried again."""
        for glob in Globs(self._written, self._workdir).wanted:
            yield from approach(glob.root)
        must_scan = bool(self._trouble and not notices)
        for kind, path in notices:
            if kind is NoticeKind.LOST:
                must_scan = True
            elif kind is NoticeKind.FOLDER:
                yield from self._check_folder(path)
            else:
                self._check_file(kind, path)
            yield None
        yield from self._follow_roots(must_scan)
        found, self._found, self._first_scan_since = self._found, Findings(), None
        found.trouble = self._trouble
        for path in found.changes:
            found.changed_at = max(found.changed_at, _changed_at(path))
            yield None
        return found

    def close(self) -> Steps[None]:
        for folder in list(self._folders):
            yield from self._forget(folder)

    def _follow_roots(self, must_scan: bool) -> Steps[None]:
        """A root may come and go, as `dist` does: its nearest folder that exists tells of that."""
        while True:  # until nothing has moved while the watches were being placed
            globs = Globs(self._written, self._workdir, real_path)
            places = dict(_nearest_folder(glob.root) for glob in globs.wanted)
            is_same = vars(globs) == vars(self._globs) and places == self._places
            if is_same and not must_scan and places.keys() <= self._folders.keys():
                return
            if _devices(places) != _devices(self._places):
                # The files of a disk that has been unmounted are not deleted.
                for folder, _ in self._places.items() - places.items():
                    yield from self._forget(folder)
            self._globs, self._places, must_scan = globs, places, False
            self._trouble, self._is_over_limit = "", False
            scanned = yield from self._scan(places)
            for folder in self._folders.keys() - scanned:
                files, _ = self._unwatch(folder)
                self._report_deleted(files)
                yield None

    def _check_folder(self, path: str) -> Steps[None]:
        if not _is_folder(path):
            if (yield from self._forget(path)):
                self._report_deleted([path])
        elif path in self._folders or self._globs.reaches(path):
            yield from self._scan([path])

    def _check_file(self, kind: NoticeKind, path: str) -> None:
        folder, name = os.path.split(path)
        entries = self._folders.get(folder, {})
        before = entries.get(name)
        if before == _FOLDER or (before is None and not self._matches(path)):
            return
        status = None if kind is NoticeKind.UNLINK else _status(path)
        if status:
            entries[name] = hash((status.st_mtime_ns, status.st_size))
        if kind is NoticeKind.UNLINK:
            entries.pop(name, None)
        if kind is not NoticeKind.MAYBE:
            note_change(self._found.changes, path, kind.name.lower())
        elif status and entries[name] != before and self._is_news(status):
            note_change(self._found.changes, path, "add" if before is None else "change")

    def _matches(self, path: str) -> bool:
        return self._globs.matches(path, folding_at) and not self._is_ours(path)

    def _is_news(self, status: os.stat_result) -> bool:
        """Of what the first scan finds, only a file written while it went on is news."""
        since = self._first_scan_since
        return since is None or since < status.st_mtime_ns <= time.time_ns()

    def _scan(self, tops: Iterable[str]) -> Steps[set[str]]:
        """Watch and compare these folders and those below them. Returns them all."""
        pending, scanned = list(tops), set()
        while pending:
            if (folder := pending.pop()) not in scanned:
                scanned.add(folder)
                self._watch(folder)  # first, so that nothing falls between the two
                pending += yield from self._compare(folder)
        return scanned

    def _watch(self, folder: str) -> None:
        self._folders.setdefault(folder, {})
        parent, name = os.path.split(folder)
        if name and parent in self._folders:
            self._folders[parent][name] = _FOLDER
        if self._is_over_limit and folder not in self._places:
            return
        try:
            self._source.add(folder, self._listener)
        except FileNotFoundError, NotADirectoryError:
            pass  # its parent tells of that
        except OSError as error:
            if folder in self._places or not isinstance(error, PermissionError):
                self._trouble = self._trouble or cannot_watch(folder, error)
            if error.errno == errno.ENOSPC:
                # Other jobs and programs need watches too. Each new try is a scan, which has to do.
                self._is_over_limit = True
                for each in self._folders.keys() - self._places.keys():
                    self._source.remove(each, self._listener)

    def _compare(self, folder: str) -> Steps[list[str]]:
        """Note how the folder's files differ from what is known. Returns its folders to scan."""
        yield None
        try:
            with os.scandir(folder) as listing:
                are_folders = {each.name: each.is_dir(follow_symlinks=False) for each in listing}
        except OSError:
            return []
        entries, below = self._folders[folder], []
        for name, stamp in list(entries.items()):
            if are_folders.get(name) != (stamp == _FOLDER):
                del entries[name]
                path = os.path.join(folder, name)
                files = (yield from self._forget(path)) if stamp == _FOLDER else [path]
                self._report_deleted(files)
        for name, is_folder in are_folders.items():
            path = os.path.join(folder, name)
            if not is_folder:
                self._check_file(NoticeKind.MAYBE, path)
            elif self._globs.reaches(path):
                below.append(path)
            yield None
        return below

    def _forget(self, top: str) -> Steps[list[str]]:
        """Stop watching the folder and those below it. Returns the files that they held."""
        parent, name = os.path.split(top)
        if self._folders.get(parent, {}).get(name) == _FOLDER:
            del self._folders[parent][name]
        pending, files = [top], list[str]()
        while pending:
            its_files, its_folders = self._unwatch(pending.pop())
            files += its_files
            pending += its_folders
            yield None
        return files

    def _unwatch(self, folder: str) -> tuple[list[str], list[str]]:
        """Returns the files and the folders that it held."""
        self._source.remove(folder, self._listener)
        files, folders = list[str](), list[str]()
        for name, stamp in self._folders.pop(folder, {}).items():
            (folders if stamp == _FOLDER else files).append(os.path.join(folder, name))
        return files, folders

    def _report_deleted(self, paths: Iterable[str]) -> None:
        for path in paths:
            note_change(self._found.changes, path, "unlink")


def _status(path: str) -> os.stat_result | None:
    with suppress(OSError, ValueError):
        return os.lstat(path)
    return None


def _is_folder(path: str) -> bool:
    return bool((status := _status(path)) and stat.S_ISDIR(status.st_mode))


def _nearest_folder(path: str) -> tuple[str, tuple[int, int]]:
    """The path or its nearest parent that is a folder, with its device and inode."""
    for folder in path, *map(str, PurePath(path).parents):
        if (status := _status(folder)) and stat.S_ISDIR(status.st_mode):
            return folder, (status.st_dev, status.st_ino)
    raise FileNotFoundError(path)


def _devices(places: dict[str, tuple[int, int]]) -> set[int]:
    return {device for device, _ in places.values()}


def _changed_at(path: str) -> float:
    """A deleted file leaves its time on the folder."""
    while not (status := _status(path)):
        path = os.path.dirname(path)
    return status.st_ctime
