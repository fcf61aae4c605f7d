"""Whether a file is shared with a system whose processes cannot be seen from here."""

import os
import re
from pathlib import Path

import psutil

# WSL, virtual machines, Docker Desktop, and network shares.
_SHARED = re.compile(
    "9p|drvfs|virtio|vboxsf|hgfs|prl_fs|fakeowner|grpcfuse|osxfs|nfs|cifs|smb|afpfs|sshfs",
    re.IGNORECASE,
)
_FIRST_PID_NAMESPACE = "pid:[4026531836]"  # a constant of the Linux kernel


def why_shared(path: Path) -> str:
    """How the path is shared with another system, or "" if it is not."""
    path = path.resolve()
    if path.drive.startswith("\\\\"):
        return f"{path} is on a network share"
    # Of several mounts in one place, the last hides the others.
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    point = next((each for each in (path, *path.parents) if each in kinds), Path(path.anchor))
    if _SHARED.search(kind := kinds.get(point, "")):
        return f"{path} is shared with another system, by {kind}"
    if point != Path(path.anchor) and _in_container():
        return f"{path} is mounted into this container"
    return ""


def _in_container() -> bool:
    try:
        return os.readlink("/proc/self/ns/pid") != _FIRST_PID_NAMESPACE
    except OSError:  # not Linux
        return False
