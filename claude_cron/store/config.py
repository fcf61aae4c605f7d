"""config.yaml, which holds the settings for all jobs and loops."""

import re
from enum import StrEnum, auto
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from claude_cron.model import parsers
from claude_cron.model.errors import UserError
from claude_cron.model.target import Target, parse_targets
from claude_cron.model.text import MAX_FILE_BYTES, decode


class AwakeWhen(StrEnum):
    RUNS = auto()  # and for all of a loop's life
    ALWAYS = auto()
    NEVER = auto()


class Config(NamedTuple):
    notify: tuple[Target, ...] = ()
    max_total_cost_per_day: float | None = None
    keep_awake: AwakeWhen = AwakeWhen.RUNS


def read_config(base: Path) -> Config:
    path = base / "config.yaml"
    return _parse(_read(path), path)


def daily_cap(base: Path) -> float | None:
    """Raises only if the file may mean to set a cap: a mistake in `notify` holds up no run."""
    try:
        content = _read(path := base / "config.yaml")
    except UserError:
        return None
    return _parse(content, path).max_total_cost_per_day if b"cost" in content.lower() else None


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError, NotADirectoryError:
        return b""
    except OSError as error:
        raise UserError(f"{path}:1: {error}") from None


@lru_cache(maxsize=1)
def _parse(content: bytes, path: Path) -> Config:
    if not content:
        return Config()
    from claude_cron.model import front_matter  # slow to import

    values: dict[str, Any] = {}
    line = 1
    try:
        text = re.sub(r"(?m)^---\s*?$", "", decode(content))
        for entry in front_matter.read(f"---\n{text}\n---").entries:
            key, line = entry.key.lower().replace("-", "_"), entry.line - 1
            if key == "notify":
                values[key] = parse_targets(entry.value or [])
            elif key == "max_total_cost_per_day":
                values[key] = None if entry.value is None else parsers.DOLLARS.parse(entry.value)
            elif key == "keep_awake":
                values[key] = parsers.choice(*AwakeWhen).parse(entry.value or AwakeWhen.RUNS)
            else:
                known = ", ".join(f"`{name}`" for name in Config._fields)
                raise ValueError(f"has `{entry.key}`, but its settings are {known}")
    except front_matter.LineError as error:
        raise UserError(f"{path}:{error.line - 1}: {error}") from None
    except ValueError as error:
        raise UserError(f"{path}:{line}: {error}") from None
    return Config(**values)
