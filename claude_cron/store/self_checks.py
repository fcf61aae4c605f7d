"""What the daemon has found in its last check of the jobs' folders and sign-in."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from claude_cron.system.files import write_atomically


class Obstacle(NamedTuple):
    job: str
    text: str


class SelfCheck(NamedTuple):
    pid: int  # of the daemon
    started_at: float  # on the monotonic clock, which all processes share
    jobs: list[str]
    obstacles: list[Obstacle]
    is_complete: bool

    def write(self, base: Path) -> None:
        with suppress(OSError):
            write_atomically(_path(base), json.dumps(self).encode())


def read_self_check(base: Path) -> SelfCheck | None:
    with suppress(OSError, ValueError, TypeError):
        check = SelfCheck(*json.loads(_path(base).read_bytes()))
        return check._replace(obstacles=[Obstacle(*each) for each in check.obstacles])
    return None


def _path(base: Path) -> Path:
    return base / "locks" / "daemon.check"
