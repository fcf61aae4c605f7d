"""Where a process's Python and claude-cron are installed, and whether they are still there."""

import os
import sys
from typing import NamedTuple

import claude_cron


class Installation(NamedTuple):
    python: str
    package: str  # a file of it, which any install writes anew
    stamp: str

    @classmethod
    def current(cls) -> Installation:
        return cls(sys.executable, claude_cron.__file__, _stamp(claude_cron.__file__))

    @property
    def change(self) -> str:
        """What has happened to it since: `removed`, `upgraded`, or nothing."""
        if not (os.path.exists(self.python) and (stamp := _stamp(self.package))):
            return "removed"
        return "" if stamp == self.stamp else "upgraded"


def _stamp(path: str) -> str:
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_ino} {status.st_mtime_ns}"
