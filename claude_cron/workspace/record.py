"""What we know of a job's worktree. It is kept in the git directory, so it goes where that goes."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from claude_cron.model.errors import UserError
from claude_cron.system.files import write_atomically


class Point(NamedTuple):
    """A state of the worktree, to which it can return."""

    commit: str
    tree: str  # its files, with the user's uncommitted edits
    staged: str  # the tree that its index had
    left_alone: list[str]  # paths that are neither saved nor reset


class Journal(NamedTuple):
    """Written before the worktree changes. If it is there later, that change was cut off."""

    start: Point
    run: int = 0  # 0 if the branch was moving, or a command of ours ran between runs
    part: int = 1
    interrupted_at: str = ""  # the tree at a usage limit, from which the next run goes on


class Reading(NamedTuple):
    """What the check and the metric have last said of the branch."""

    tree: str
    commands: int  # a digest of them
    failure: str  # empty if the check has passed
    metric: float | None


@dataclass
class Record:
    owner: str = ""  # the base directory and the job's key; empty while there is no branch
    is_ready: bool = False  # the folder is complete
    base: str = ""  # the branch that ours was begun from; empty for a detached HEAD
    settled: str = ""  # nothing up to this commit awaits review
    base_seen: str = ""  # the base's tip, when we last looked whether it has our work
    tip_seen: str = ""  # our branch's tip, as we have left it
    copied: list[str] = field(default_factory=list)  # for `.worktreeinclude`
    setup: int = 0  # a digest of the command that has prepared it
    from_setup: list[str] = field(default_factory=list)  # what it has left, though not ignored
    hidden: list[str] = field(default_factory=list)  # files that the user has git overlook
    index_seen: str = ""  # a stamp of the index that they were read from, or a later one of ours
    leftovers: list[str] = field(default_factory=list)  # what the check is known to write
    reading: Reading | None = None
    journal: Journal | None = None

    @classmethod
    def load(cls, path: Path) -> Record:
        try:
            stored: dict[str, Any] = json.loads(path.read_bytes())
            if reading := stored["reading"]:
                stored["reading"] = Reading(*reading)
            if journal := stored["journal"]:
                stored["journal"] = Journal(Point(*journal[0]), *journal[1:])
            return cls(**stored)
        except FileNotFoundError:
            return cls()
        except ValueError, KeyError, TypeError:
            raise UserError(f"{path} is damaged, or from a newer claude-cron") from None

    def save(self, path: Path) -> None:
        write_atomically(path, json.dumps(vars(self)).encode())
