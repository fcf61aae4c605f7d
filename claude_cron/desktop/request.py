"""Parsing a queued request, with all the checks that need no registry."""

import json
import os
import re
from collections.abc import Iterable
from difflib import get_close_matches
from enum import StrEnum, auto
from typing import Any, NamedTuple

from claude_cron.desktop import cron
from claude_cron.desktop.files import Json, text_of
from claude_cron.desktop.registry import STORES
from claude_cron.model.options import PERMISSION_MODES
from claude_cron.model.text import decode, one_line

BYPASS = "bypassPermissions"
REQUESTABLE_MODES = ("auto", BYPASS)
WHITELIST = {
    "cronExpression": str,
    "enabled": bool,
    "model": str,
    "userSelectedFolders": list,
    "permissionMode": str,
    "disableJitter": bool,
}
_TYPE_WORDS = {str: "text", bool: "true or false", list: "a list of folders"}
# A slug names a folder, and Windows reserves some names.
_SLUG = re.compile(r"(?!(?:con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9-]{0,99}")


class Operation(StrEnum):
    SET = auto()
    CREATE = auto()


class Request(NamedTuple):
    creates: bool
    task: str
    fields: Json  # None removes a field
    body: str
    description: str
    undoes: Json | None  # for a rollback: the values that the task must still have


def parse(raw: Any) -> Request:
    """Raises ValueError, with the reason for rejecting it."""
    if not isinstance(raw, dict):
        raise ValueError('a request must be an object with "taskId" and "fields"')
    for key in "op", "taskId", "host", "machine", "store", "account", "skillBody", "description":
        if not isinstance(raw.get(key), str | None):
            raise ValueError(f'"{key}" must be text')
    if raw.get("op") and raw["op"] not in list(Operation):
        raise ValueError(f'"op" must be "set" or "create", not {show(raw["op"])}')
    if raw.get("store") and raw["store"] not in STORES:
        raise ValueError(f'"store" must be {" or ".join(STORES)}, not {show(raw["store"])}')
    if not raw.get("taskId") or not raw.get("fields") or not isinstance(raw["fields"], dict):
        raise ValueError('a request needs a "taskId", and "fields" with at least one change')
    undone = undone_by(raw)
    request = Request(
        creates=is_creation(raw),
        task=raw["taskId"],
        fields=raw["fields"],
        body=_body(raw.get("skillBody") or ""),
        description=raw.get("description") or "",
        undoes=undone and undone["fields"],
    )
    for name, value in request.fields.items():
        _check_change(name, value, restores=bool(undone))
    if request.creates:
        _check_creation(request)
    else:
        _check_edit(request)
    return request


def is_creation(raw: Any) -> bool:
    return text_of(raw, "op") == Operation.CREATE


def undone_by(raw: Json) -> Json | None:
    """The `appliedAt` and `fields` of the change that a rollback takes back."""
    undone = None if is_creation(raw) else raw.get("undoes")
    return undone if isinstance(undone, dict) and isinstance(undone.get("fields"), dict) else None


def is_protected(task: str) -> bool:
    prefix = os.environ.get("CDA_SELF_PROTECT_PREFIX", "claude-desktop-")
    return bool(prefix) and task.lower().startswith(prefix.lower())


def protection_error(rule: str) -> ValueError:
    way_out = "change it in the app, or set CDA_SELF_PROTECT_PREFIX"
    return ValueError(f"this task is protected: {rule}; {way_out}")


def check_value(name: str, value: Any) -> None:
    """Raise ValueError if the app could not load a registry with this value in the field."""
    try:
        if not isinstance(value, WHITELIST[name]):
            raise ValueError(f"must be {_TYPE_WORDS[WHITELIST[name]]}")
        if isinstance(value, list) and not all(isinstance(f, str) and f for f in value):
            raise ValueError("must be a list of folders")
        if name == "cronExpression":
            cron.check(str(value))
        if name == "permissionMode" and value not in PERMISSION_MODES:
            raise ValueError("is not a permission mode")
    except ValueError as error:
        raise ValueError(f"{name} {show(value)} {error}") from None


def show(value: Any) -> str:
    return "(not set)" if value is None else one_line(json.dumps(value, ensure_ascii=False))


def suggest(word: str, known: Iterable[str]) -> str:
    return "".join(f" (did you mean {near}?)" for near in get_close_matches(word, known, 1))


def _check_change(name: str, value: Any, restores: bool) -> None:
    if name not in WHITELIST:
        hint = suggest(name, WHITELIST) or f"; only {', '.join(WHITELIST)} can"
        raise ValueError(f"{show(name)} cannot be changed{hint}")
    if value is None and (restores or name == "model"):
        return
    check_value(name, value)
    if restores:  # the app has held that value before, as the plan checks in the history
        return
    if name == "cronExpression" and not re.fullmatch(r"[0-9*,/-]+( [0-9*,/-]+){4}", value):
        raise ValueError(f"{name} {show(value)} may hold only numbers, * , - / and single spaces")
    if name == "permissionMode" and value not in REQUESTABLE_MODES:
        raise ValueError(f"{name} {show(value)} must be {' or '.join(REQUESTABLE_MODES)}")
    if name == "model" and not re.fullmatch(r"[!-~]{1,200}", value):
        raise ValueError(f"{name} {show(value)} is not a model's name, such as claude-sonnet-4-5")


def _check_creation(request: Request) -> None:
    if not _SLUG.fullmatch(request.task):
        raise ValueError("a new task's name is a folder's: use up to 100 of a-z, 0-9 and -")
    if "cronExpression" not in request.fields:
        raise ValueError("a new task needs a schedule: --cron, or cronExpression")


def _check_edit(request: Request) -> None:
    fields = request.fields
    if request.body:
        raise ValueError("the queue never changes a prompt; edit the task's SKILL.md")
    if is_protected(request.task):
        schedule = fields.get("cronExpression", "0 0 * * *")
        if not (fields.get("enabled", True) and schedule and cron.starts_weekly(schedule)):
            raise protection_error("it stays enabled and runs at least weekly")


def _body(text: str) -> str:
    try:
        return decode(text.encode(errors="surrogatepass")).strip()
    except ValueError as error:
        raise ValueError(f"the prompt {error}") from None
