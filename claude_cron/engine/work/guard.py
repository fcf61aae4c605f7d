"""Guards a job's check against the runs that it judges."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from claude_cron.model.globs import translate
from claude_cron.model.job import Job
from claude_cron.model.shell_words import scripts_run_by
from claude_cron.model.text import listed
from claude_cron.workspace.worktree import Worktree

_LARGEST_SCRIPT = 1_000_000


def check_scripts(job: Job) -> list[str]:
    """The files that the check and the metric run, from the workdir."""
    return [path for line in (job.verify, job.metric) if line for path in scripts_run_by(line)]


class CheckGuard:
    """Scripts are compared on the disk too, since git does not see one that is ignored."""

    def __init__(self, job: Job, worktree: Worktree) -> None:
        self._job, self._top = job, worktree.path.resolve()
        self._patterns = [_pattern(glob, worktree.repository.subfolder) for glob in job.protect]
        named = [Path(worktree.workdir, path) for path in check_scripts(job)]
        files = {each for path in named for each in (Path(os.path.normpath(path)), path.resolve())}
        self._scripts: dict[Path, bytes | None] = dict.fromkeys(files)
        self.read_scripts()

    def read_scripts(self) -> None:
        """What the check itself has made of them is no run's doing."""
        self._scripts = {file: _content(file) for file in self._scripts}

    def violation(self, changed: Iterable[str]) -> str | None:
        paths = sorted(changed)
        scripts = {self._name(file) for file in self._altered()}
        scripts |= {self._name(file) for file in self._scripts} & set(paths)
        if scripts:
            return f"it changed {listed(sorted(scripts))}, which judges it"
        if protected := [path for path in paths if any(p.fullmatch(path) for p in self._patterns)]:
            return f"it changed {listed(protected)}, against {self._job.spell('protect')}"
        return None

    def restore_scripts(self) -> None:
        """Put back those in the worktree that git has not."""
        for file in self._altered():
            if (content := self._scripts[file]) and file.resolve().is_relative_to(self._top):
                with suppress(OSError):
                    file.write_bytes(content)

    def _altered(self) -> list[Path]:
        return [
            file for file, content in self._scripts.items() if content and _content(file) != content
        ]

    def _name(self, file: Path) -> str:
        return str(file.relative_to(self._top) if file.is_relative_to(self._top) else file)


def _content(file: Path) -> bytes | None:
    """None for a compiled program, which a run builds anew from the code that it is to change."""
    with suppress(OSError):
        if file.is_file() and file.stat().st_size <= _LARGEST_SCRIPT:
            return None if b"\0" in (content := file.read_bytes()) else content
    return None


def _pattern(glob: str, subfolder: str) -> re.Pattern[str]:
    """As in .gitignore, a name without a slash counts at any depth, and a folder with all in it."""
    if "/" not in glob.rstrip("/"):
        glob = f"**/{glob}"
    path = os.path.normpath(os.path.join(re.sub(r"[*?\[{\\]", r"\\\g<0>", subfolder), glob))
    return re.compile(f"{translate(path)}(?:/.*)?", re.DOTALL)
