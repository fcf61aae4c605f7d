"""The base directory. All that we put there is private to the user."""

import errno
import os
from pathlib import Path

from claude_cron.model.errors import UserError
from claude_cron.system.files import private_folder, write_atomically

DEFAULT = "~/.claude/cron"
RETENTION_DAYS = 30
ALL_PAUSED = "paused"  # while a file of this name exists, no job or loop starts a run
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


def check_writable(base: Path) -> None:
    try:
        if not os.access(create_base(base), os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):  # those may pass
            problem = f"cannot keep the history in {base} ({error.strerror})"
            raise UserError(f"{problem}; give another --base-dir") from None
