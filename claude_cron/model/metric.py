"""The number that `maximize` or `minimize` prints."""

import math
import re

from claude_cron.model.text import printable

# A dash or a digit inside a word, as in run-3 or py311, starts no number.
_NUMBER = re.compile(
    r"(?:(?<![\w.])[-−])?(?<![\w.])(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d+)?"
)


def last_number(output: str, has_succeeded: bool) -> float | None:
    """A command that has failed counts only if it has printed a number and nothing else.

    So `grep -c` can report its zero, and a line number in a traceback is no result.
    """
    text = printable(output[-10_000:].replace("\r", "\n")).strip()
    if not (has_succeeded or _NUMBER.fullmatch(text)):
        return None
    found = _NUMBER.findall(text)
    value = float(found[-1].replace(",", "").replace("−", "-")) if found else math.nan
    return value if math.isfinite(value) else None


def format_number(value: float) -> str:
    return f"{value:.12g}"
