"""Gives the scripts beside it an environment to run in, with nothing but Python to start from."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
USUAL = ROOT / ".venv"
LOWEST = ROOT / "build" / "lowest"  # with each dependency at its floor
_PROJECT = "--editable", ".", "--group", "dev"


def python_of(environment):
    return Path(environment, "bin", "python")


def pip_install(environment, *arguments):
    pip = [python_of(environment), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, *arguments], cwd=ROOT, check=True)


def install_apart(requirement, environment=sys.prefix):
    """A package in a folder of its own, without its dependencies."""
    folder = Path(environment, "apart", requirement)
    if not folder.exists():
        pip_install(environment, "--no-deps", "--target", folder, requirement)
    return folder


def find_uv(environment=sys.prefix):
    return install_apart("uv", environment) / "bin" / "uv"


def enter_environment(environment=USUAL):
    """Set it up if pyproject.toml or Python has changed, and start this script anew in it."""
    if sys.version_info < (3, 14):  # noqa: UP036
        sys.exit("claude-cron needs Python 3.14 or later")
    wanted, installed = (ROOT / "pyproject.toml").read_text(), environment / "installed.toml"
    python = python_of(environment)
    has_this_python = (environment / "lib" / f"python3.{sys.version_info.minor}").is_dir()
    if not (has_this_python and installed.exists() and installed.read_text() == wanted):
        name = environment.relative_to(ROOT)
        print(f"Setting up {name}, with a copy of Claude Code of its own…", file=sys.stderr)
        if not (has_this_python and python.exists()):
            venv.create(environment, clear=True, with_pip=True, symlinks=True)
        _install_project(environment)
        installed.write_text(wanted)
    if Path(sys.prefix).resolve() != environment.resolve():
        os.execv(python, [python, *sys.argv])
    sys.path.insert(0, str(ROOT))


def _install_project(environment):
    pip_install(environment, "pip>=25.1")
    if environment == LOWEST:
        uv = [find_uv(environment), "pip", "install", "--quiet", "--python", python_of(environment)]
        # Without --upgrade, what is installed would stay after its floor was lowered.
        floors = "--resolution=lowest-direct", "--upgrade", "--compile-bytecode"
        subprocess.run([*uv, *floors, *_PROJECT], cwd=ROOT, check=True)
    else:
        pip_install(environment, *_PROJECT)
    pip_install(environment, "--no-deps", "--group", "claude")
