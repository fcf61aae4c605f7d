"""The environment variables that mark a process as started by a run."""

import os

MARK = "CLAUDE_CRON_OWNER"
MULTIPLEXER_VARIABLES = "TMUX", "STY", "ZELLIJ_SESSION_NAME", "ABDUCO_SOCKET"
OUTER_MULTIPLEXER = "CLAUDE_CRON_MULTIPLEXER"  # their values where the run was started


def for_children(mark: str) -> dict[str, str]:
    outer = " ".join(filter(None, map(os.environ.get, MULTIPLEXER_VARIABLES)))
    return {MARK: mark, OUTER_MULTIPLEXER: outer}
