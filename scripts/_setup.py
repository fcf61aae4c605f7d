"""Gives the scripts beside it an environment to run in, with nothing but Python to start from."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"


def pip_install(*arguments):
    command = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*command, *arguments], cwd=ROOT, check=True)


def install_apart(requirement):
    """A package in a folder of its own, without its dependencies."""
    folder = VENV / "apart" / requirement
    if not folder.exists():
        pip_install("--no-deps", "--target", folder, requirement)
    return folder


def enter_environment():
    """Set up .venv if pyproject.toml or Python has changed, and start this script anew in it."""
    if sys.version_info < (3, 14):  # noqa: UP036
        sys.exit("claude-cron needs Python 3.14 or later")
    wanted, installed = (ROOT / "pyproject.toml").read_text(), VENV / "installed.toml"
    has_this_python = (VENV / "lib" / f"python3.{sys.version_info.minor}").is_dir()
    if not (has_this_python and installed.exists() and installed.read_text() == wanted):
        print("Setting up .venv, with a copy of Claude Code of its own…", file=sys.stderr)
        if not (has_this_python and PYTHON.exists()):
            venv.create(VENV, clear=True, with_pip=True, symlinks=True)
        pip_install("pip>=25.1")
        pip_install("--editable", ".", "--group", "dev")
        pip_install("--no-deps", "--group", "claude")
        installed.write_text(wanted)
    if Path(sys.prefix).resolve() != VENV.resolve():
        os.execv(PYTHON, [PYTHON, *sys.argv])
    sys.path.insert(0, str(ROOT))
