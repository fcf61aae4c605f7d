"""The environment of a run's processes: what marks them as ours, and what they must not get."""

import os
from collections.abc import Mapping

MARK = "CLAUDE_CRON_OWNER"
MULTIPLEXER_VARIABLES = "TMUX", "STY", "ZELLIJ_SESSION_NAME", "ABDUCO_SOCKET"
OUTER_MULTIPLEXER = "CLAUDE_CRON_MULTIPLEXER"  # their values where the run was started
# A git hook that starts us sets these, and they would aim every command at its own repository.
_GIT_LOCATION = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES"),
)


def without_location(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if name not in _GIT_LOCATION}


def for_children(mark: str) -> dict[str, str]:
    outer = " ".join(filter(None, map(os.environ.get, MULTIPLEXER_VARIABLES)))
    return {MARK: mark, OUTER_MULTIPLEXER: outer}
