"""A target: a place that notifications are sent to, and the events that it wants."""

import json
import re
from enum import StrEnum, auto
from typing import Any, NamedTuple
from zlib import crc32


class NotifyEvent(StrEnum):
    RESULT = auto()
    FAILURE = auto()
    RECOVERY = auto()
    MISSED = auto()
    LIMITED = auto()
    ENDED = auto()
    START = auto()  # only a heartbeat is sent this


class TargetKind(StrEnum):
    URL = auto()  # for Apprise
    WEBHOOK = auto()
    RUN = auto()
    FILE = auto()
    HEARTBEAT = auto()
    DEFAULTS = auto()  # stands for the targets in config.yaml


EVENTS = tuple(event for event in NotifyEvent if event is not NotifyEvent.START)
FORMATS = "text", "markdown", "json"
_EXTRAS = {"url": (), "webhook": ("headers",), "run": (), "file": ("format", "append")}
_FORMS = "an Apprise URL, {webhook: URL}, {run: CMD} or {file: PATH}"


class Target(NamedTuple):
    kind: TargetKind
    address: str
    on: tuple[NotifyEvent, ...] | None = None  # None if the user has named no events
    headers: tuple[tuple[str, str], ...] = ()
    format: str = "text"
    append: bool = True

    @classmethod
    def from_json(cls, values: list[Any]) -> Target:
        kind, address, on, headers, format, append = values
        events = None if on is None else tuple(map(NotifyEvent, on))
        return cls(TargetKind(kind), address, events, tuple(map(tuple, headers)), format, append)

    @property
    def id(self) -> int:
        return crc32(json.dumps(self).encode())

    def wants(self, event: NotifyEvent) -> bool:
        """`ended` is about no run, so a target that a program reads has to ask for it."""
        if self.on is None:
            return event is not NotifyEvent.ENDED or self.kind is TargetKind.URL
        return event in self.on

    @property
    def label(self) -> str:
        """What to call it, without the tokens that a URL or a command may hold."""
        if self.kind in (TargetKind.RUN, TargetKind.FILE):
            return f"{self.kind} {self.address.split()[0]}"
        parts = re.match(r"(\w+)://(?:[^/]*@)?([^/?#]*)", self.address)
        if self.kind is TargetKind.URL:
            return f"{parts[1]}://" if parts else "url"
        return f"{self.kind} {parts[2]}" if parts else self.kind


def parse_targets(value: Any) -> tuple[Target, ...]:
    return tuple(map(_target, value if isinstance(value, list) else [value]))


def parse_heartbeat(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"(https?://|\$\{)\S+", value):
        raise ValueError("needs a URL that starts with https:// or http://")
    return value


def _target(value: Any) -> Target:
    if value == TargetKind.DEFAULTS:
        return Target(TargetKind.DEFAULTS, "")
    if isinstance(value, str) and value.lstrip().startswith("{"):  # as a flag gives it
        from claude_cron.model.front_matter import read

        value = read(f"---\ntarget: {value}\n---").entries[0].value
    given = {"url": value} if isinstance(value, str) else value
    kinds = [key for key in _EXTRAS if key in given] if isinstance(given, dict) else []
    if len(kinds) != 1 or not isinstance(address := given[kinds[0]], str) or not address.strip():
        raise ValueError(f"needs {_FORMS}")
    kind = TargetKind(kinds[0])
    if odd := given.keys() - {kind, "on", *_EXTRAS[kind]}:
        raise ValueError(
            f"has `{min(odd)}`, but a {kind} takes {', '.join(('on', *_EXTRAS[kind]))}"
        )
    if kind is TargetKind.WEBHOOK:
        parse_heartbeat(address)
    if kind is TargetKind.URL and not re.match(r"\w+://|\$\{", address):
        raise ValueError(f"needs {_FORMS}")

    on = _events(given["on"]) if "on" in given else None
    headers = given.get("headers") or {}
    if not isinstance(headers, dict) or not all(isinstance(v, str) for v in headers.values()):
        raise ValueError("needs `headers` as a mapping of names to values")
    by_suffix = {"md": "markdown", "json": "json", "jsonl": "json"}.get(address.rpartition(".")[2])
    if (format := given.get("format") or by_suffix or "text") not in FORMATS:
        raise ValueError(f"takes one of these as `format`: {', '.join(FORMATS)}")
    if (append := str(given.get("append", "true")).lower()) not in ("true", "false"):
        raise ValueError("takes true or false for `append`")
    return Target(kind, address, on, tuple(headers.items()), format, append == "true")


def _events(value: Any) -> tuple[NotifyEvent, ...]:
    words = value.replace(",", " ").split() if isinstance(value, str) else value
    if not isinstance(words, list) or not all(word in EVENTS for word in words):
        raise ValueError(f"takes only these under `on`: {', '.join(EVENTS)}")
    return tuple(map(NotifyEvent, words))
