"""The base directory. All that we put there is private to the user."""

import errno
import os
from pathlib import Path

from claude_cron.core.errors import UserError

DEFAULT = "~/.claude/cron"
RETENTION_DAYS = 30
_GITIGNORE = b"""# Only job files belong in a repository. The rest holds secrets and answers.
*
!/*.md
!/.gitignore
"""


def create_base(base: Path) -> Path:
    """Make the base directory, with its .gitignore. A folder that exists is left as it is."""
    if not base.is_dir():
        write_atomically(private_folder(base) / ".gitignore", _GITIGNORE)
    return base


def private_folder(path: Path) -> Path:
    if not path.parent.exists():
        private_folder(path.parent)
    path.mkdir(mode=0o700, exist_ok=True)
    return path


def open_private(path: Path, flags: int = os.O_RDWR) -> int:
    private_folder(path.parent)
    return os.open(path, flags | os.O_CREAT, 0o600)


def write_atomically(path: Path, content: bytes, mode: int = 0o600, replace: bool = True) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with open(open_private(draft, os.O_WRONLY | os.O_TRUNC), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.chmod(mode)
        (os.replace if replace else os.link)(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def check_writable(base: Path) -> None:
    try:
        if not os.access(create_base(base), os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):  # those may pass
            problem = f"cannot keep the history in {base} ({error.strerror})"
            raise UserError(f"{problem}; give another --base-dir") from None
