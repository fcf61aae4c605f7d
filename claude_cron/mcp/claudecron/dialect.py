"""Translating what claudecron reads differently: cron lines, patterns and model names."""

import re
from collections.abc import Callable

_RANGES = (0, 59), (0, 59), (0, 23), (1, 31), (1, 12), (0, 6)
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "sunday monday tuesday wednesday thursday friday saturday"
_LONG_NAME = re.compile("|".join(f"{_MONTHS} {_WEEKDAYS}".split()), re.IGNORECASE)
_NUMBERS = {
    name[:3]: number
    for names, first in ((_MONTHS, 1), (_WEEKDAYS, 0))
    for number, name in enumerate(names.split(), first)
}
_BOUND = "|".join([r"\d+", *_NUMBERS])
_STEPPED = re.compile(rf"(?:\*|({_BOUND})-({_BOUND}))/([1-9]\d*)")
_PATTERN_PIECE = re.compile(r"\\k<(\w+)>|\\.|\[(?:\\.|[^\]\\])*\]|\(\?<(?![=!])")


def our_cron(line: str, either_day: bool = False) -> str:
    """In claudecron a step keeps the values it divides, and day and weekday must both match."""

    def from_a_multiple(values: range) -> str:
        return f"{values.start + -values.start % values.step}-{values.stop - 1}/{values.step}"

    abbreviated = _LONG_NAME.sub(lambda name: name[0][:3], line)
    if not (fields := _fields(abbreviated, from_a_multiple)):
        return line
    if _has_both_days(fields) and not either_day:
        fields[-1] = "+" + fields[-1]
    return " ".join(fields)


def their_cron(line: str) -> tuple[str, bool]:
    """The arguments for which `our_cron` gives the same times."""
    if not (fields := _fields(line, lambda values: ",".join(map(str, values)))):
        return line, False
    return " ".join(fields), _has_both_days(fields) and not line.split()[-1].startswith("+")


def _fields(line: str, respell: Callable[[range], str]) -> list[str]:
    """The line's fields, with steps respelled where needed. Empty if claudecron lacks its form."""
    fields = line.split()
    if len(fields) not in (5, 6) or line.startswith(("@", "TZ=", "CRON_TZ=")):
        return []

    def translate(item: str, lowest: int, highest: int) -> str:
        if not (stepped := _STEPPED.fullmatch(item.lower())):
            return item
        first, last = stepped[1] or str(lowest), stepped[2] or str(highest)
        start, end = (int(_NUMBERS.get(bound, bound)) for bound in (first, last))
        step = int(stepped[3])
        return respell(range(start, end + 1, step)) if start % step else item

    fields[-1] = fields[-1].removeprefix("+")
    return [
        ",".join(translate(item, *limits) for item in field.split(","))
        for field, limits in zip(fields, _RANGES[-len(fields) :], strict=True)
    ]


def _has_both_days(fields: list[str]) -> bool:
    return not {fields[-3], fields[-1]} & {"*", "?"}


def our_pattern(pattern: str) -> str:
    """JavaScript's named groups, and its class of all characters, in Python's spelling."""
    spellings = {"(?<": "(?P<", "[^]": r"[\s\S]"}
    return _PATTERN_PIECE.sub(
        lambda piece: f"(?P={piece[1]})" if piece[1] else spellings.get(piece[0], piece[0]), pattern
    )


def our_model(model: str) -> str:
    """`claude-sonnet-4.5` is `claude-sonnet-4-5`."""
    return re.sub(r"^(claude-[a-z]+-\d+)\.(\d+)$", r"\1-\2", model)
