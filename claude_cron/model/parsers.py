"""A parser for each kind of value that an option can take, with its error messages."""

import math
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from claude_cron.model.globs import translate
from claude_cron.model.hook_filter import FILTERED_EVENTS, HOOK_EVENTS, HookFilter
from claude_cron.model.target import parse_heartbeat, parse_targets
from claude_cron.model.times import parse_duration, parse_moment, parse_zone
from claude_cron.model.window import Window

CATCH_UP = 12 * 3600
_YES, _NO = ("true", "yes", "on"), ("false", "no", "off")
_STRING = {"type": "string"}
_STRING_OR_NUMBER = {"type": ["string", "number"]}
_SCALARS = ["string", "number", "boolean"]
_ONE_OR_MORE = {"type": [*_SCALARS, "array"], "items": {"type": _SCALARS}}


class Parser(NamedTuple):
    metavar: str
    parse: Callable[[Any], Any]  # raises ValueError, with a message for the user
    schema: dict[str, Any]
    repeatable: bool = False


class ContextSize(NamedTuple):
    amount: float
    is_percent: bool

    def tokens(self, window: int) -> float:
        return self.amount * window / 100 if self.is_percent else self.amount


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("needs one value, not a list or a mapping")
    if not value.strip():
        raise ValueError("is empty; give it a value or leave it out")
    if "\0" in value:
        raise ValueError("holds a NUL character; remove it")
    return value


def _prompt(value: str) -> str:
    if not value.strip():
        raise ValueError('is empty; say what Claude should do, such as "run the tests"')
    if re.search("[\0\ud800-\udfff]", value):
        raise ValueError("is not UTF-8 text; save it as UTF-8")
    return value.rstrip()


def _positive(value: Any, example: str) -> float:
    with suppress(ValueError):
        if 0 < (number := float(_text(value))) < math.inf:
            return number
    raise ValueError(f"must be a number above zero, such as {example}")


def _count(value: Any) -> int:
    if not re.fullmatch(r"\d{1,9}", _text(value).strip()) or not int(value):
        raise ValueError(f"{value!r} is not a whole number above zero, such as 3")
    return int(value)


def _interval(value: Any) -> float:
    if (seconds := parse_duration(_text(value))) < 0.001:
        raise ValueError("must be longer than zero, such as 30s, 10m or 1h30m")
    return seconds


def _period(value: Any) -> float:
    """An interval, or zero for none at all."""
    return parse_duration(_text(value)) and _interval(value)


def _moment(value: Any) -> str:
    parse_moment(_text(value), now=0)
    return str(value)  # what it means depends on when the loop starts


def _context_size(value: Any) -> ContextSize:
    text = _text(value).strip().lower().replace(",", "")
    amount = _positive(text.rstrip("%km"), "60% or 120k")
    if text.endswith("%"):
        if amount > 100:
            raise ValueError("cannot be more than 100%")
        return ContextSize(amount, is_percent=True)
    amount *= {"k": 1e3, "m": 1e6}.get(text[-1], 1)
    if amount <= 100:
        raise ValueError(f"{value} tokens is too few; for a share of the window write it like 60%")
    return ContextSize(amount, is_percent=False)


def _tools(value: Any) -> tuple[str, ...]:
    """Rules, split at the commas and spaces that are outside their parentheses."""
    rules = []
    for entry in value if isinstance(value, list | tuple) else [value]:
        depth, start = 0, 0
        for index, character in enumerate(_text(entry) + ","):
            depth += (character == "(") - (character == ")")
            if depth == 0 and character in ", \t\n":
                rules.append(entry[start:index])
                start = index + 1
        if depth:
            raise ValueError(f"{entry!r} has an unmatched parenthesis; write it like Bash(git *)")
    if not any(rules):
        raise ValueError("is empty; list some tools, or leave it out")
    return tuple(filter(None, rules))


def _flag(value: Any) -> bool:
    word = _text(value).strip().lower()
    if word not in (*_YES, *_NO):
        raise ValueError(f"{value!r} is neither true nor false")
    return word in _YES


def _amount(value: Any) -> int:
    if not re.fullmatch(r"\d{1,9}", _text(value).strip()):
        raise ValueError(f"{value!r} is not a whole number, such as 0 or 3")
    return int(value)


def _limit(value: Any) -> float:
    """Zero, or less, is no limit."""
    seconds = parse_duration(_text(value).strip().lstrip("+-"))
    return 0 if value.strip().startswith("-") else seconds


def _catch_up(value: Any) -> float:
    word = _text(value).strip().lower()
    return CATCH_UP if word in _YES else 0 if word in (*_NO, "never") else parse_duration(value)


def _zone(value: Any) -> str:
    parse_zone(_text(value))
    return str(value)


def _texts(value: Any) -> tuple[str, ...]:
    if isinstance(value, list) and not all(value):
        raise ValueError("has an empty item; remove it")
    return tuple(map(_text, value if isinstance(value, list) else [value]))


def _words(value: Any) -> tuple[str, ...]:
    if isinstance(value, list):
        return tuple(word if word == "" else _text(word) for word in value)
    return tuple(shlex.split(_text(value)))


def _names(value: Any) -> tuple[str, ...]:
    names = [name for entry in _texts(value) for name in entry.replace(",", " ").split()]
    if not all(
        re.fullmatch(r"[\w.]+", name) for name in names
    ):  # it may be a value: never quote it
        raise ValueError("takes only names, such as API_TOKEN; their values belong in .env")
    if len(set(names)) < len(names):
        raise ValueError("has a name twice; remove one")
    return tuple(names)


def _variables(value: Any) -> dict[str, str]:
    if not isinstance(value, dict) or not all(re.fullmatch(r"[\w.]+", name) for name in value):
        raise ValueError("needs a mapping of names to values, such as {LANG: C}")
    return {name: _text(text) if text else "" for name, text in value.items()}


def _globs(value: Any) -> tuple[str, ...]:
    globs = _texts(value)
    if all(glob.startswith("!") for glob in globs):
        raise ValueError('only leaves files out; name some to watch too, like "src/**"')
    for glob in globs:
        _pattern(translate(glob), glob)
    return globs


def _protected(value: Any) -> tuple[str, ...]:
    for glob in (globs := _texts(value)):
        if glob.startswith(("!", "/", "~")):
            raise ValueError('takes paths from the workdir, such as "tests/**" or "*.lock"')
        _pattern(translate(glob), glob)
    return globs


def _pattern(value: Any, written: str = "") -> str:
    try:
        return re.compile(_text(value)).pattern
    except re.error as error:
        raise ValueError(f"cannot read the pattern {written or value!r}: {error.msg}") from None


def _hook(value: Any) -> HookFilter:
    given = value if isinstance(value, dict) else {"event": value}
    if odd := given.keys() - HookFilter._fields:
        raise ValueError(f"has `{min(odd)}`, but it takes {', '.join(HookFilter._fields)}")
    if not given.get("event"):
        raise ValueError(f"needs an `event`: {', '.join(HOOK_EVENTS)}")
    readers: dict[str, Callable[[Any], Any]] = dict.fromkeys(given, _listed)
    readers |= {"event": choice(*HOOK_EVENTS).parse, "matcher": _pattern, "path": _pattern}
    readers["anywhere"] = _flag
    hook = HookFilter(**{key: readers[key](each) for key, each in given.items()})
    for key in given.keys() & FILTERED_EVENTS.keys():
        if hook.event not in FILTERED_EVENTS[key]:
            raise ValueError(f"has `{key}`, which no {hook.event} event can pass; remove it")
    return hook


def _listed(value: Any) -> tuple[str, ...]:
    """A list, or names with commas between them."""
    names = _texts(value) if isinstance(value, list) else _text(value).split(",")
    return tuple(dict.fromkeys(filter(None, map(str.strip, names))))


def _region(value: Any) -> str:
    if not re.fullmatch(r"[A-Z]{2,3}(-\w{1,5})?", region := _text(value).upper()):
        raise ValueError(f"{value!r} is not a region; write it like US, GB or DE-BY")
    return region


def choice(*words: str) -> Parser:
    def parse(value: Any) -> str:
        for word in words:
            if word.lower() == _text(value).strip().lower():
                return word
        raise ValueError(f"{value!r} is not one of {', '.join(words)}")

    return Parser("|".join(words) if len(words) <= 3 else "MODE", parse, {"enum": list(words)})


def text(metavar: str) -> Parser:
    return Parser(metavar, _text, _STRING)


def _dollars(value: Any) -> float:
    return _positive(_text(value).removeprefix("$"), "5 or 0.50")


def _percent(value: Any) -> float:
    if (
        not _text(value).strip().endswith("%")
        or (share := _positive(value.strip()[:-1], "80%")) > 100
    ):
        raise ValueError(f"{value!r} is not a share of the whole; write it like 80%")
    return share


FLAG = Parser("true|false", _flag, {"type": "boolean"})
PROMPT = Parser("PROMPT", _prompt, _STRING)
COUNT = Parser("N", _count, {"type": "integer", "minimum": 1})
AMOUNT = Parser("N", _amount, {"type": "integer", "minimum": 0})
DOLLARS = Parser("USD", _dollars, _STRING_OR_NUMBER)
LIMIT = Parser("DURATION", _limit, _STRING_OR_NUMBER)
INTERVAL = Parser("DURATION", _interval, _STRING_OR_NUMBER)
PERIOD = Parser("DURATION", _period, _STRING_OR_NUMBER)
CATCH_UP_WINDOW = Parser("DURATION|false", _catch_up, {"type": _SCALARS})
MOMENT = Parser("TIME", _moment, _STRING)
ZONE = Parser("ZONE", _zone, _STRING)
CONTEXT_SIZE = Parser("SIZE", _context_size, _STRING_OR_NUMBER)
TOOLS = Parser("RULES", _tools, _ONE_OR_MORE, repeatable=True)
PERCENT = Parser("PERCENT", _percent, _STRING)
WINDOW = Parser("FROM-TO", Window.parse, _STRING)
TARGETS = Parser("TARGET", parse_targets, {"type": ["string", "object", "array"]}, repeatable=True)
HEARTBEAT = Parser("URL", parse_heartbeat, _STRING)
GLOBS = Parser("GLOBS", _globs, _ONE_OR_MORE)
PROTECTED = Parser("GLOB", _protected, _ONE_OR_MORE, repeatable=True)
HOOK = Parser("EVENT|MAPPING", _hook, {"type": ["string", "object"]})
JOBS = Parser("JOBS", _listed, _ONE_OR_MORE)
REGION = Parser("REGION", _region, _STRING)
COMMANDS = Parser("CMDS", _texts, _ONE_OR_MORE)
WORDS = Parser("WORDS", _words, _ONE_OR_MORE)
NAMES = Parser("NAMES", _names, _ONE_OR_MORE)
VARIABLES = Parser(
    "MAPPING", _variables, {"type": "object", "additionalProperties": {"type": _SCALARS}}
)
