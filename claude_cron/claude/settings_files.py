"""Claude Code's settings as they apply to a job. These files are only ever read."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from claude_cron.claude.program import config_dir, find_claude, has_flag, split_flag
from claude_cron.model.errors import UserError
from claude_cron.model.job import Job
from claude_cron.system.operating_system import SYSTEM
from claude_cron.workspace.checkouts import checkout_root, main_checkout

Layer = dict[str, Any]
MANAGED_FOLDER = SYSTEM.managed_settings_folder


class SettingsFiles:
    """The settings files that apply to a job, each read when it is first needed."""

    def __init__(self, job: Job, program: str, env: Mapping[str, str]) -> None:
        self.folder = job.workdir  # where Claude Code starts
        self._user_file = config_dir(env) / "settings.json"
        self.given = _given_settings(job.claude_args, Path(job.workdir))
        self.wrapper = _wrapper_text(program)
        # Otherwise Claude Code reads others than we would.
        self.are_readable = b"CLAUDE_CONFIG_DIR" not in self.wrapper and not has_flag(
            job.claude_args, "--setting-sources", "--restricted"
        )

    @classmethod
    def of(cls, job: Job, env: Mapping[str, str]) -> SettingsFiles:
        return cls(job, find_claude(job.claude, env), env)

    def reload(self, folder: str) -> None:
        """Read the files anew, for a process that starts in that folder."""
        self.folder = folder
        for name in "managed", "layers", "merged":
            vars(self).pop(name, None)

    @cached_property
    def managed(self) -> Layer:
        parts = sorted(MANAGED_FOLDER.glob("managed-settings.d/*.json"))
        return _merged([*map(read_json, [MANAGED_FOLDER / "managed-settings.json", *parts])])

    @cached_property
    def layers(self) -> list[Layer]:
        """Each file's settings, from the weakest (the user's) to the strongest (managed)."""
        start = Path(self.folder)
        local = start, *filter(None, [checkout_root(start), main_checkout(start)])
        paths = [self._user_file, start / ".claude/settings.json"]
        paths += [folder / ".claude/settings.local.json" for folder in local]
        files = [read_json(path) if self.are_readable else {} for path in dict.fromkeys(paths)]
        return [*files, self.given, self.managed]

    @cached_property
    def merged(self) -> Layer:
        return _merged(self.layers)

    @property
    def default_mode(self) -> str | None:
        return section(self.merged, "permissions").get("defaultMode")

    def rules(self, kind: str) -> Iterator[tuple[str, bool]]:
        """The allow, ask or deny rules, each with whether it is a managed one."""
        *own, managed = self.layers
        for layer in managed, *own:
            for rule in section(layer, "permissions").get(kind) or []:
                yield str(rule), layer is managed


def read_json(path: Path) -> dict[str, Any]:
    """One of Claude Code's JSON files. A broken one reads as empty: Claude Code reports it."""
    with suppress(OSError, ValueError):
        if isinstance(content := json.loads(path.read_bytes()), dict):
            return content
    return {}


def section(settings: Layer, name: str) -> Layer:
    found = settings.get(name)
    return found if isinstance(found, dict) else {}


def _merged(layers: Sequence[Layer]) -> Layer:
    """As in Claude Code: objects merge, lists add up, and otherwise the later value wins."""
    merged: Layer = {}
    for layer in layers:
        for key, value in layer.items():
            earlier = merged.get(key)
            if isinstance(earlier, dict) and isinstance(value, dict):
                merged[key] = _merged([earlier, value])
            elif isinstance(earlier, list) and isinstance(value, list):
                merged[key] = earlier + value
            else:
                merged[key] = value
    return merged


def _given_settings(arguments: tuple[str, ...], workdir: Path) -> Layer:
    _, sources = split_flag(arguments, "--settings")
    source = sources[-1] if sources else "{}"
    try:
        inline = source.lstrip().startswith("{")
        settings: Layer = json.loads(source if inline else (workdir / source).read_bytes())
        if not all(isinstance(each, list) for each in settings.get("hooks", {}).values()):
            raise ValueError("each event under `hooks` needs a list")
    except (OSError, ValueError, AttributeError) as error:
        raise UserError(f"--settings needs a JSON object, or a file with one: {error}") from None
    return settings


def _wrapper_text(program: str) -> bytes:
    with suppress(OSError), open(program, "rb") as file:
        start = file.read(1 << 15)
        if start.startswith(b"#!") and not file.read(1):
            return start
    return b""
