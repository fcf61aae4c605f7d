"""ccron takes no lock on its folder, so it has to be looked for."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from claude_cron.store.base import DEFAULT
from claude_cron.system.process_info import UNREADABLE


def ccron_on(base: Path) -> int | None:
    """The process of a ccron daemon that runs this folder's jobs."""
    for process in psutil.process_iter():
        with suppress(*UNREADABLE):
            if process.name() == "ccron" and "start" in (words := process.cmdline()):
                given = _base_dir(words) or DEFAULT.replace("~", process.environ().get("HOME", ""))
                if os.path.samefile(os.path.join(process.cwd(), given), base):
                    return process.pid
    return None


def _base_dir(words: list[str]) -> str | None:
    for word, following in zip(words, [*words[1:], ""], strict=True):
        flag, equals, value = word.partition("=")
        if flag in ("-b", "--base-dir"):
            return value if equals else following
    return None
