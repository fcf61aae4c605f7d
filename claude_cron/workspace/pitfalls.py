"""Ways in which a fresh worktree differs from the user's checkout, and misleads a check."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from claude_cron.model.job import Job
from claude_cron.model.shell_words import simple_commands
from claude_cron.workspace.git import SETTINGS
from claude_cron.workspace.worktree import Worktree

_MAKE_THEIR_OWN_ENVIRONMENT = {"uv", "poetry", "pdm", "hatch", "pipenv", "tox", "nox", "pixi"}
_SEARCH_PATHS = "PYTHONPATH", "NODE_PATH", "RUBYLIB", "PERL5LIB"
_PYTHON_PROJECT = "pyproject.toml", "setup.py", "setup.cfg"


def pitfalls_of(job: Job, worktree: Worktree, env: Mapping[str, str]) -> Iterator[str]:
    setup = job.spell("setup")
    if problem := _vanished_hooks(worktree):
        yield f"{problem}; have {setup} install them"
    for option in "verify", "maximize", "minimize":
        if (command := getattr(job, option)) and (why := _wrong_tree(worktree, command, env)):
            problem = f"{job.spell(option)} may test your checkout and not the worktree, as {why}"
            yield f"{problem}; use relative paths, and an environment that {setup} makes"


def _vanished_hooks(worktree: Worktree) -> str | None:
    """A relative `core.hooksPath` into an ignored folder, as husky has, leads nowhere there."""
    git = worktree.repository.git.with_env()
    git.settings = SETTINGS  # ours would turn hooks off
    folder = git.ask("config", "--path", "core.hooksPath")
    if folder and (git.folder / folder).is_dir() and not (worktree.path / folder).is_dir():
        return (
            f"your git hooks in {folder} are not in the worktree, so its commits pass without them"
        )
    return None


def _wrong_tree(worktree: Worktree, command: str, env: Mapping[str, str]) -> str | None:
    """Why the command would test the code in the user's checkout."""
    words = [word for each in simple_commands(command) for word in each]
    programs = [found for word in words if (found := _find(word, worktree.workdir, env))]
    for word in words:
        if os.path.isabs(word) and word not in programs and _is_in_checkout(worktree, word):
            return f"it names {word}"
    for name in _SEARCH_PATHS:
        if any(_is_in_checkout(worktree, path) for path in env.get(name, "").split(os.pathsep)):
            return f"{name} leads there"
    is_python = any(Path(worktree.workdir, name).exists() for name in _PYTHON_PROJECT)
    if is_python and not _MAKE_THEIR_OWN_ENVIRONMENT & {os.path.basename(word) for word in words}:
        for file in _path_files(programs, env):
            with suppress(OSError):
                paths = re.findall(
                    r"(?m)^/.*|(?<=['\"])/[^'\"]+", file.read_text("utf-8", "replace")
                )
                if any(_is_in_checkout(worktree, path) for path in paths):
                    return f"{file} is an editable install of it"
    return None


def _find(word: str, folder: str, env: Mapping[str, str]) -> str | None:
    return shutil.which(os.path.join(folder, word) if "/" in word else word, path=env.get("PATH"))


def _path_files(programs: list[str], env: Mapping[str, str]) -> Iterator[Path]:
    """The files through which the Python that these programs use finds an editable install."""
    prefixes = [Path(program).parents[1] for program in programs if program.count("/") > 1]
    if not (prefixes := [each for each in prefixes if (each / "pyvenv.cfg").exists()]):
        pythons = filter(None, [shutil.which("python3", path=env.get("PATH"))])
        prefixes = [Path(python).parents[1] for python in pythons]
        prefixes.append(Path(env.get("HOME", ""), ".local"))
    for prefix in prefixes:
        for name in "*.pth", "__editable__*.py", "*.egg-link":
            yield from prefix.glob(f"lib/python*/*-packages/{name}")


def _is_in_checkout(worktree: Worktree, path: str) -> bool:
    """An environment that merely lives in the checkout is not its code."""
    if not os.path.isabs(path) or "site-packages" in path:
        return False
    real = Path(path).resolve()
    is_in_worktree = real.is_relative_to(worktree.path.parent.resolve())
    is_environment = any((each / "pyvenv.cfg").exists() for each in (real, *real.parents))
    return real.is_relative_to(worktree.repository.checkout) and not (
        is_in_worktree or is_environment
    )
