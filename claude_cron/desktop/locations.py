"""Where the app keeps its registries and prompts, and where the queue is."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from claude_cron.desktop.registry import Registry, TaskStore
from claude_cron.model.errors import UserError

_STORE_FOLDERS = {
    "local-agent-mode-sessions": TaskStore.COWORK,
    "claude-code-sessions": TaskStore.CODE,
}


def data_roots(platform: str = sys.platform) -> list[Path]:
    if platform == "win32":
        local = _folder("LOCALAPPDATA", "AppData/Local")
        packages = [
            package / "LocalCache/Roaming/Claude"
            for family in ("Claude_*", "AnthropicPBC.Claude_*")
            for package in sorted((local / "Packages").glob(family))
        ]
        return [_folder("APPDATA", "AppData/Roaming") / "Claude", *packages, local / "Claude-Data"]
    if platform == "darwin":
        return [Path.home() / "Library/Application Support/Claude"]
    return [_folder("XDG_CONFIG_HOME", ".config") / "Claude", Path.home() / ".claude-desktop"]


def claude_config() -> Path:
    return _folder("CLAUDE_CONFIG_DIR", ".claude")


def default_care_dir() -> Path:
    roots = [folder / "Claude/Scheduled" for folder in (_documents(), Path.home())]
    in_use = [root for root in roots if (root / "_care").is_dir()]
    return (in_use or [root for root in roots if root.is_dir()] or roots)[0] / "_care"


def find_registries(given: Sequence[Path], care_dir: Path) -> list[Registry]:
    """The registries at the given paths, or else all on this machine. Cowork's come first."""
    return _registries(given or _search(data_roots()), care_dir)


def with_all_others(chosen: list[Registry], care_dir: Path) -> list[Registry]:
    """The chosen registries, then all others beside them or elsewhere on this machine."""
    roots = [registry.path.parents[3] for registry in chosen if registry.account]
    paths = [registry.path for registry in chosen] + _search(roots + data_roots())
    return _registries(paths, care_dir)


def require_one_account(registries: list[Registry], were_given: bool) -> list[Registry]:
    """Refuse to guess among accounts: the newest file need not be that of the one in use."""
    same_store = len({registry.store for registry in registries}) < len(registries)
    if same_store or (not were_given and len({r.account for r in registries}) > 1):
        choices = "".join(f'\n  --registry "{r.path}"  ({r.store})' for r in registries)
        raise UserError(f"there are several accounts' tasks; choose at most one a store:{choices}")
    return registries


def _search(roots: list[Path]) -> list[Path]:
    return [
        path
        for root in roots
        for store in _STORE_FOLDERS
        for path in sorted(root.glob(f"{store}/*/*/scheduled-tasks.json"))
    ]


def _registries(paths: Sequence[Path], care_dir: Path) -> list[Registry]:
    distinct: dict[Path, Registry] = {}
    for path in paths:
        distinct.setdefault(path.resolve(), _registry(path, care_dir))
    return sorted(distinct.values(), key=lambda registry: registry.store != TaskStore.COWORK)


def _registry(path: Path, care_dir: Path) -> Registry:
    store = _STORE_FOLDERS.get(path.parent.parent.parent.name)
    account = f"{path.parent.parent.name}/{path.parent.name}" if store else ""
    prompts = claude_config() / "scheduled-tasks" if store == TaskStore.CODE else care_dir.parent
    return Registry(path, store or TaskStore.COWORK, account, prompts)


def _folder(variable: str, under_home: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / under_home).absolute()


def _documents() -> Path:
    if sys.platform == "win32":  # where it is often moved into OneDrive
        import winreg

        name = r"Software\Microsoft\Windows\CurrentVersion\Explorer\User Shell Folders"
        with suppress(OSError), winreg.OpenKey(winreg.HKEY_CURRENT_USER, name) as key:
            return Path(os.path.expandvars(winreg.QueryValueEx(key, "Personal")[0]))
    return Path.home() / "Documents"
