"""The daemon as a service: its name, its command and its environment."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from zlib import crc32

from claude_cron.claude.program import find_claude
from claude_cron.model.errors import ClaudeNotFoundError
from claude_cron.store.base import DEFAULT
from claude_cron.system.operating_system import SYSTEM
from claude_cron.system.service import Service
from claude_cron.system.service_watchdog import AS_SERVICE

_INHERITED_VARIABLES = "CLAUDE_CONFIG_DIR", "LANG", "TZ"  # and never a key


def daemon_service(base: Path, options: Sequence[str] = ()) -> Service:
    is_default = base == Path(DEFAULT).expanduser()
    name = "claude-cron" if is_default else f"claude-cron-{crc32(bytes(base)):08x}"
    command = [sys.executable, "-P", "-m", "claude_cron", "start", f"--base-dir={base}", *options]
    env = {key: os.environ[key] for key in _INHERITED_VARIABLES if key in os.environ}
    env |= {"PATH": _search_path(), AS_SERVICE: "1"}
    return SYSTEM.service_type()(name, command, env, log=base / "daemon.log")


def _search_path() -> str:
    folders = [folder for folder in os.get_exec_path() if os.path.isabs(folder)]
    with suppress(ClaudeNotFoundError):  # shell jobs need none
        folders.append(os.path.dirname(find_claude("claude", os.environ)))
    return os.pathsep.join(dict.fromkeys(folders))
