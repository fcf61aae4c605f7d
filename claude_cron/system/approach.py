"""The first steps of a folder task: they find out where on the way to a path it would hang."""

import os
import subprocess
from contextlib import suppress
from pathlib import PurePath
from time import monotonic

from claude_cron.system.folder_tasks import Steps
from claude_cron.system.operating_system import SYSTEM

TRUST_MOUNT = 1  # seconds after it has answered
_answered_at: dict[str, float] = {}


def approach(path: str, most_links: int = 4) -> Steps[str]:
    """Open each folder on the way, one task at a time. Returns where that has led."""
    folder, mounts = "/", SYSTEM.fuse_mounts()
    for name in PurePath(path).parts:
        parent, folder = folder, os.path.normpath(os.path.join(folder, name))
        yield folder
        if folder in mounts:
            _await_mount(folder)
        with suppress(OSError, ValueError):
            if most_links and os.path.islink(folder):
                target = os.path.join(parent, os.readlink(folder))
                folder = yield from approach(target, most_links - 1)
            else:
                os.scandir(folder).close()
    yield None
    return folder


def _await_mount(folder: str) -> None:
    """Have a child open it first.

    Once a FUSE server such as sshfs has taken a request, not even SIGKILL ends the thread that
    waits for the answer, and the daemon could not exit.
    """
    if monotonic() > _answered_at.get(folder, 0) + TRUST_MOUNT:
        command, null = ["/bin/sh", "-c", 'test -d "$0" && : <"$0"', folder], subprocess.DEVNULL
        with suppress(OSError):
            subprocess.run(command, stdin=null, stdout=null, stderr=null, cwd="/")
        _answered_at[folder] = monotonic()
