"""Has each of Claude's Bash commands note its session, where system/sessions.py needs that.

Claude Code gives each command a session of its own. The shell of `nohup server &` is gone within
milliseconds, so no look at our descendants would see it.
"""

import os
import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from claude_cron.system.child_env import MULTIPLEXER_VARIABLES, OUTER_MULTIPLEXER
from claude_cron.system.sessions import SESSION_NOTES

_ENV_FILE = "CLAUDE_ENV_FILE"  # names a script that Claude Code runs before each command
_SAME_MULTIPLEXER = "*".join(f'"${{{name}-}}"' for name in MULTIPLEXER_VARIABLES)
# A Claude Code in a tmux that the run has started may be the user's, so it notes nothing.
_SCRIPT = f"""\
case "${{{OUTER_MULTIPLEXER}-}}" in *{_SAME_MULTIPLEXER}*)
  [ -z "${{{SESSION_NOTES}-}}" ] || true 2>/dev/null >| "${SESSION_NOTES}/$$" || true ;;
esac
"""


def noting_sessions(env: Mapping[str, str]) -> dict[str, str]:
    """What to add to Claude Code's environment. The user's own script still runs."""
    if not (folder := env.get(SESSION_NOTES)):
        return {}
    path, script = Path(folder, "before-command.sh"), _SCRIPT
    if own := env.get(_ENV_FILE):
        script += "[ ! -r {0} ] || . {0} || true\n".format(shlex.quote(own))
    with suppress(OSError):
        path.write_bytes(os.fsencode(script))
        return {_ENV_FILE: str(path)}
    return {}
