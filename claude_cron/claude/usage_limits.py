"""Which usage limit was met and when it resets, for the releases that say so only in words."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo

from claude_cron.model.times import parse_clock, parse_zone

_MONTHS = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"
_DAYS = "mon", "tue", "wed", "thu", "fri", "sat", "sun"
_RESETS = (
    r"(?:resets|will reset|continuing automatically) (?:(?:on|at) )?"
    rf"(?:(?P<weekday>{'|'.join(_DAYS)})\w*,? ?)?"
    rf"(?:(?P<month>{'|'.join(_MONTHS)})\w* (?P<day>\d\d?)\b,? ?(?:\d{{4}},? ?)?)?(?:at )?"
    r"(?P<clock>\d\d?(?::\d\d)? ?[ap]m|\d\d?:\d\d)?(?: ?\((?P<zone>[\w/+-]+)\))?"
)
_JUST_PASSED = 3600  # a time this recent means that the limit is late, not that it ends tomorrow


def is_usage_limit(message: str) -> bool:
    if "not your usage limit" in message:
        return False
    words = r"(?i)(hit|reached) your .*limit|limit reached|resets |will reset|out of .*usage"
    return bool(re.search(words, message))


def limited_model(message: str) -> str:
    """The family of models, such as opus, if the limit is only theirs."""
    match = re.search(r"(?i)\b(opus|sonnet|haiku|fable)( [\d.]+)?( weekly)? limit", message)
    return match[1].lower() if match else ""


def reset_time(message: str, now: float) -> float | None:
    if epoch := re.search(r"\|(\d{10})\b", message):
        return float(epoch[1])
    if stamp := re.search(r"resets (\d{4}-\d\d-\d\d \d\d:\d\d) UTC", message):
        return datetime.fromisoformat(stamp[1]).replace(tzinfo=UTC).timestamp()
    match = re.search(_RESETS, message, re.IGNORECASE)
    if not match or not (match["clock"] or match["month"] or match["weekday"]):
        return None
    # A day without a time is taken at its start. If that is too early, we try again soon after.
    if not (clock := parse_clock(match["clock"] or "00:00")):
        return None

    def fits(day: date) -> bool:
        if match["month"]:
            return (_MONTHS[day.month - 1], day.day) == (match["month"].lower(), int(match["day"]))
        return not match["weekday"] or _DAYS[day.weekday()] == match["weekday"].lower()

    zone = _zone(match["zone"])
    yesterday = datetime.fromtimestamp(now, zone).date() - timedelta(days=1)
    days = filter(fits, (yesterday + timedelta(days=n) for n in range(62)))
    moments = (datetime.combine(day, clock, zone).timestamp() for day in days)
    leeway = _JUST_PASSED if match["clock"] else 86400
    return next((moment for moment in moments if moment > now - leeway), None)


def _zone(name: str | None) -> tzinfo | None:
    with suppress(ValueError):
        return parse_zone(name) if name else None
    return None
