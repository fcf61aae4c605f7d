"""Where word of a run is to go."""

import re
from typing import Any, NamedTuple

EVENTS = "result", "failure", "recovery", "missed", "limited"
FORMATS = "text", "markdown", "json"
_EXTRAS = {"url": (), "webhook": ("headers",), "run": (), "file": ("format", "append")}
_FORMS = "an Apprise URL, {webhook: URL}, {run: CMD} or {file: PATH}"
DEFAULTS = "defaults"  # stands for the targets in config.yaml


class Target(NamedTuple):
    kind: str  # url, webhook, run, file, heartbeat or defaults
    address: str
    on: tuple[str, ...] = EVENTS
    headers: tuple[tuple[str, str], ...] = ()
    format: str = "text"
    append: bool = True

    @property
    def label(self) -> str:
        """What to call it, without the tokens that a URL or a command may hold."""
        if self.kind in ("run", "file"):
            return f"{self.kind} {self.address.split()[0]}"
        parts = re.match(r"(\w+)://(?:[^/]*@)?([^/?#]*)", self.address)
        if self.kind == "url":
            return f"{parts[1]}://" if parts else "url"
        return f"{self.kind} {parts[2]}" if parts else self.kind


def parse_targets(value: Any) -> tuple[Target, ...]:
    return tuple(map(_target, value if isinstance(value, list) else [value]))


def parse_heartbeat(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"(https?://|\$\{)\S+", value):
        raise ValueError("needs a URL that starts with https:// or http://")
    return value


def _target(value: Any) -> Target:
    if value == DEFAULTS:
        return Target(DEFAULTS, "")
    if isinstance(value, str) and value.lstrip().startswith("{"):  # as a flag gives it
        from claude_cron.core.front_matter import read

        value = read(f"---\ntarget: {value}\n---").entries[0].value
    given = {"url": value} if isinstance(value, str) else value
    kinds = [key for key in _EXTRAS if key in given] if isinstance(given, dict) else []
    if len(kinds) != 1 or not isinstance(address := given[kinds[0]], str) or not address.strip():
        raise ValueError(f"needs {_FORMS}")
    kind = kinds[0]
    if odd := given.keys() - {kind, "on", *_EXTRAS[kind]}:
        raise ValueError(
            f"has `{min(odd)}`, but a {kind} takes {', '.join(('on', *_EXTRAS[kind]))}"
        )
    if kind == "webhook":
        parse_heartbeat(address)
    if kind == "url" and not re.match(r"\w+://|\$\{", address):
        raise ValueError(f"needs {_FORMS}")

    on = given.get("on", list(EVENTS))
    on = on.replace(",", " ").split() if isinstance(on, str) else on
    if not isinstance(on, list) or not all(event in EVENTS for event in on):
        raise ValueError(f"takes only these under `on`: {', '.join(EVENTS)}")
    headers = given.get("headers") or {}
    if not isinstance(headers, dict) or not all(isinstance(v, str) for v in headers.values()):
        raise ValueError("needs `headers` as a mapping of names to values")
    by_suffix = {"md": "markdown", "json": "json", "jsonl": "json"}.get(address.rpartition(".")[2])
    if (format := given.get("format") or by_suffix or "text") not in FORMATS:
        raise ValueError(f"takes one of these as `format`: {', '.join(FORMATS)}")
    if (append := str(given.get("append", "true")).lower()) not in ("true", "false"):
        raise ValueError("takes true or false for `append`")
    return Target(kind, address, tuple(on), tuple(headers.items()), format, append == "true")
