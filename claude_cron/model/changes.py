"""The files and commits that a run has changed or made."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from claude_cron.model.text import count

MOST_LISTED = 200  # files and commits; the totals count them all


class FileChange(NamedTuple):
    path: str
    kind: str  # A, D or M, for added, deleted or modified
    added: int | None = None  # lines; None for a binary or very large file
    removed: int | None = None


class Changes(NamedTuple):
    files: Sequence[FileChange] = ()
    commits: Sequence[str] = ()
    file_count: int = 0
    added: int = 0
    removed: int = 0

    @classmethod
    def of(cls, files: Sequence[FileChange], commits: Sequence[str] = ()) -> Changes:
        added = sum(file.added or 0 for file in files)
        removed = sum(file.removed or 0 for file in files)
        return cls(files[:MOST_LISTED], commits[:MOST_LISTED], len(files), added, removed)

    @classmethod
    def from_stored(cls, stored: list[Any]) -> Changes:
        return cls(list(map(FileChange._make, stored[0])), *stored[1:])

    @property
    def is_empty(self) -> bool:
        return not (self.file_count or self.commits)

    @property
    def words(self) -> str:
        return f"{count(self.file_count, 'file')} +{self.added:,} −{self.removed:,}"

    def followed_by(self, later: Changes) -> Changes:
        """The sum of two, in which a file that both have changed counts once."""
        files = {file.path: file for file in self.files}
        for file in later.files:
            if first := files.get(file.path):
                added = (first.added or 0) + (file.added or 0)
                removed = (first.removed or 0) + (file.removed or 0)
                file = first._replace(added=added, removed=removed)
            files[file.path] = file
        shared = len(self.files) + len(later.files) - len(files)
        return Changes(
            list(files.values())[:MOST_LISTED],
            [*self.commits, *later.commits][:MOST_LISTED],
            self.file_count + later.file_count - shared,
            self.added + later.added,
            self.removed + later.removed,
        )

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"files": [file._asdict() for file in self.files]}
