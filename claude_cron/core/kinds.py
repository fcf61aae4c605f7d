"""The kinds of value that an option can take: how each is read, or why it cannot be."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from claude_cron.core.times import parse_duration, parse_moment


class Kind(NamedTuple):
    metavar: str
    parse: Callable[[Any], Any]  # raises ValueError, with a message for the user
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
    return tuple(filter(None, rules))


def choice(*words: str) -> Kind:
    def parse(value: Any) -> str:
        for word in words:
            if word.lower() == _text(value).strip().lower():
                return word
        raise ValueError(f"{value!r} is not one of {', '.join(words)}")

    return Kind("|".join(words) if len(words) <= 3 else "MODE", parse)


def text(metavar: str) -> Kind:
    return Kind(metavar, _text)


FLAG = Kind("", bool)
PROMPT = Kind("PROMPT", _prompt)
COUNT = Kind("N", _count)
DOLLARS = Kind("USD", lambda value: _positive(_text(value).removeprefix("$"), "5 or 0.50"))
DURATION = Kind("DURATION", lambda value: parse_duration(_text(value)))
INTERVAL = Kind("DURATION", _interval)
MOMENT = Kind("TIME", _moment)
CONTEXT_SIZE = Kind("SIZE", _context_size)
TOOLS = Kind("RULES", _tools, repeatable=True)
