"""A locked file that says: this process is alive, and this is what to clear up if it is not."""

import fcntl
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from claude_cron.system.files import open_private

_OWNER = re.compile(r"\d+-[0-9a-f]{12}")
_PLAIN_PATH = re.compile(r"[\w/.+@-]{1,60}", re.ASCII)


class LeaseInfo(NamedTuple):
    """What has to be cleared up if the process dies."""

    owner: str
    scratch: str
    transcripts: list[str]  # as globs
    job_key: str = ""


class Lease:
    def __init__(self, base: Path, job_key: str) -> None:
        self._job_key = job_key
        self.owner = f"{os.getpid()}-{os.urandom(6).hex()}"
        self.scratch = _temporary_folder() / f"claude-cron-{self.owner}"
        self._path = base / "live" / self.owner
        self._transcripts: list[str] = []
        self._fd: int | None = None

    def take(self) -> None:
        if self._fd is None:
            hidden = self._path.with_name(f".{self.owner}")  # never to be seen unlocked
            self._fd = open_private(hidden)
            fcntl.flock(self._fd, fcntl.LOCK_EX)
            hidden.rename(self._path)
        info = json.dumps(
            LeaseInfo(self.owner, str(self.scratch), self._transcripts, self._job_key)
        ).encode()
        os.ftruncate(self._fd, os.pwrite(self._fd, info, 0))

    def add(self, transcript: str) -> None:
        self._transcripts.append(transcript)
        self.take()

    def remove(self, transcript: str) -> None:
        self._transcripts.remove(transcript)
        self.take()

    def give_up(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
        if not self._transcripts:  # or else the next process can try to put them away
            self._path.unlink(missing_ok=True)


def _temporary_folder() -> Path:
    """Our editor's path must need no quotes, as older releases of Claude Code know none.

    And the path of the socket for `attach` can have only 103 bytes.
    """
    folder = Path(os.environ.get("TMPDIR") or "/tmp").absolute()
    return folder if _PLAIN_PATH.fullmatch(str(folder)) else Path("/tmp")


def is_alive(base: Path, owner: str) -> bool:
    try:
        with open(base / "live" / owner, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        pass
    return False


def abandoned(base: Path) -> Iterator[LeaseInfo]:
    """What dead processes have left. Each is forgotten once the caller has dealt with it."""
    for path in _leases(base):
        if not is_alive(base, path.name):
            yield _read_info(path)
            path.unlink(missing_ok=True)


def living(base: Path) -> Iterator[LeaseInfo]:
    return (_read_info(path) for path in _leases(base) if is_alive(base, path.name))


def _leases(base: Path) -> list[Path]:
    """The folder may be one of the user's, with other files in it."""
    return [path for path in (base / "live").glob("*") if _OWNER.fullmatch(path.name)]


def _read_info(path: Path) -> LeaseInfo:
    with suppress(OSError, ValueError, TypeError):
        info = LeaseInfo(*json.loads(path.read_bytes()))
        if info.owner == path.name and Path(info.scratch).name == f"claude-cron-{path.name}":
            return info
    return LeaseInfo(path.name, "", [])
