"""A task's conditions as lines of `enabled_if`, and back."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from shlex import quote

from claude_cron.mcp.claudecron.schema import Comparison, Conditions, Json, TimeWindow, filled
from claude_cron.model.times import parse_zone

GIT_DIRTY = 'test -n "$(git status --porcelain)"'
_WINDOW = re.compile(r"t=\$\((?:TZ=(\S+) )?date .* -ge (\d\d)(\d\d) .* -le (\d\d)(\d\d)")


def as_gates(conditions: Conditions) -> Iterator[str]:
    if conditions.time_window:
        yield _window_gate(conditions.time_window)
    if path := conditions.only_if_file_exists:
        yield f"test -e {quote(os.path.expanduser(path))}"
    if path := conditions.skip_if_file_exists:
        yield f"test ! -e {quote(os.path.expanduser(path))}"
    if conditions.only_if_git_dirty:
        yield GIT_DIRTY
    if conditions.skip_if:
        yield f"! {{ {_comparison_gate(conditions.skip_if)} ; }}"
    if conditions.only_if:
        yield _comparison_gate(conditions.only_if)


def as_conditions(gates: Sequence[str]) -> Json:
    """The conditions for which `as_gates` writes these lines. Other lines are ignored."""
    conditions: Json = {}
    for gate in gates:
        with suppress(ValueError):
            guess = _guess_condition(gate)
            if list(as_gates(Conditions.model_validate(guess))) == [gate]:
                conditions |= guess
    return conditions


def _window_gate(window: TimeWindow) -> str:
    parse_zone(window.timezone)
    start, end = (clock.replace(":", "").zfill(4) for clock in (window.start, window.end))
    zone = f"TZ={quote(window.timezone)} " if window.timezone else ""
    joint = "&&" if start <= end else "||"
    return f"t=$({zone}date +%H%M); test $t -ge {start} {joint} test $t -le {end}"


def _comparison_gate(comparison: Comparison) -> str:
    """Uses awk, because `test` neither trims text nor compares fractions."""
    operator, value = comparison.operator, str(comparison.value)
    if operator in ("==", "!="):
        check = (
            f'gsub(/^[ \\t\\n]+|[ \\t\\n]+$/, "", ARGV[1]); exit !(ARGV[1] "" {operator} ARGV[2])'
        )
    elif re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?", value):
        check = f"exit !(ARGV[1] ~ /^[ \\t\\n]*[-+.0-9]/ && ARGV[1] + 0 {operator} ARGV[2] + 0)"
    else:
        raise ValueError(f"{operator} compares numbers, and {value!r} is not one")
    output = f"out=$(sh -c {quote(comparison.bash)} )"
    return f"{output} && awk 'BEGIN {{ {check} }}' \"$out\" {quote(value)}"


def _guess_condition(gate: str) -> Json:
    if window := _WINDOW.fullmatch(gate):
        start, end = f"{window[2]}:{window[3]}", f"{window[4]}:{window[5]}"
        return {"time_window": filled({"start": start, "end": end, "timezone": window[1]})}
    match shlex.split(gate):
        case ["test", "-e", path]:
            return {"only_if_file_exists": path}
        case ["test", "!", "-e", path]:
            return {"skip_if_file_exists": path}
        case ["!", "{", *words, ";", "}"]:
            return {"skip_if": _comparison(words)}
        case ["out=$(sh", *_] as words:
            return {"only_if": _comparison(words)}
    return {"only_if_git_dirty": True}


def _comparison(words: list[str]) -> Json:
    _, _, command, _, _, _, program, _, value = words
    operator = re.search(r"(\S+) ARGV\[2\]", program)
    return {"bash": command, "operator": operator and operator[1], "value": value}
