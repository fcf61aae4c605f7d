"""The file in which the daemon shows, whenever it wakes, that it is at work."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from claude_cron.system.files import open_private
from claude_cron.system.installation import Installation

_SIZE = 4096  # it is overwritten in place, which a full disk allows


class Pulse(NamedTuple):
    pid: int
    at: float
    uptime: float  # the monotonic clock, which all processes share
    last_run_id: int  # the highest that the history has given out
    trouble: str  # why it can do nothing just now
    is_last: bool  # it has stopped in good order
    installation: Installation

    @property
    def age(self) -> float:
        """Sleep does not count. After a reboot it may be negative."""
        return time.monotonic() - self.uptime

    def write(self, base: Path) -> None:
        with suppress(OSError), open(open_private(_path(base)), "r+b") as file:
            file.write(json.dumps(self).encode().ljust(_SIZE))


def read_pulse(base: Path) -> Pulse | None:
    with suppress(OSError, ValueError, TypeError):
        pulse = Pulse(*json.loads(_path(base).read_bytes()))
        return pulse._replace(installation=Installation(*pulse.installation))
    return None


def _path(base: Path) -> Path:
    return base / "locks" / "daemon.pulse"
