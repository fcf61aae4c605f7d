"""Parsing and formatting durations and times."""

import re
from contextlib import suppress
from datetime import datetime, time, timedelta, tzinfo
from functools import lru_cache

_NUMBER = r"(?:\d+(?:\.\d+)?|\.\d+)"
_PART = re.compile(rf"({_NUMBER})\s*([a-zµ]+)(?:,|\s|and\b)*", re.IGNORECASE)
_CLOCK = re.compile(r"(\d{1,2})(?::(\d\d))?(?::(\d\d))?\s*([ap]m)?", re.IGNORECASE)
_MAX_SECONDS = 10 * 365 * 86400
CLOCK_SLACK = 5  # seconds by which a time that was noted earlier may lie ahead, with no jump


@lru_cache
def parse_duration(text: str) -> float:
    """Seconds in `30s`, `1.5h`, `1h30m`, `2 hours` or a bare number."""
    text = text.strip()
    seconds = float(text) if re.fullmatch(_NUMBER, text) else _sum_parts(text)
    if seconds > _MAX_SECONDS:
        raise ValueError(f"{text!r} is more than ten years")
    return seconds


def _sum_parts(text: str) -> float:
    from humanfriendly import InvalidTimespan, parse_timespan

    parts = _PART.findall(text[:100])
    if any(unit == "M" for _, unit in parts):
        raise ValueError(f"{text!r} could be minutes or months; write 1m or 30d")
    if parts and not _PART.sub("", text[:100]) and len(text) <= 100:
        with suppress(InvalidTimespan):
            return float(sum(parse_timespan(f"{float(n):f}{_unit(unit)}") for n, unit in parts))
    raise ValueError(f"{text[:100]!r} is not a duration; write it like 30s, 10m or 1h30m")


def _unit(unit: str) -> str:
    return {"µs": "us", "hr": "h", "hrs": "h"}.get(unit.lower(), unit)


def parse_clock(text: str) -> time | None:
    """The time of day in `06:30`, `7pm` or `3:45pm`. A bare number is not one."""
    match = _CLOCK.fullmatch(text.strip())
    if not match or not (match[2] or match[4]):
        return None
    hour, minute, second = (int(part or 0) for part in match.groups()[:3])
    if match[4] and 1 <= hour <= 12:
        hour = hour % 12 + (12 if match[4].lower() == "pm" else 0)
    elif match[4]:
        return None
    return time(hour, minute, second) if hour < 24 and minute < 60 and second < 60 else None


def parse_zone(name: str | None) -> tzinfo:
    if name in (None, "local", "Local"):
        from dateutil.tz import tzlocal

        return tzlocal()
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(str(name))
    except KeyError, ValueError, OSError:
        raise ValueError(f"{name!r} is not a time zone; write it like Europe/Oslo") from None


def parse_moment(text: str, now: float, zone: tzinfo | None = None) -> float:
    """The next `06:30`, a duration from now, or a date and time."""
    if clock := parse_clock(text):
        today = datetime.combine(datetime.fromtimestamp(now, zone), clock, zone)
        return (today if today.timestamp() > now else today + timedelta(days=1)).timestamp()
    with suppress(ValueError):
        return now + parse_duration(text)
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        hint = "write it like 06:30, 8h or 2027-03-14 06:30"
        raise ValueError(f"{text!r} is not a time; {hint}") from None
    if not 1970 <= moment.year < 3000:
        raise ValueError(f"{text!r} is not in the years 1970 to 2999")
    return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()


def is_relative(text: str) -> bool:
    """Whether the moment depends on when it is counted from, as `06:30` and `8h` do."""
    return parse_moment(text, 86400) != parse_moment(text, 7 * 86400)


def format_duration(seconds: float) -> str:
    if seconds < 9.95:
        return f"{max(seconds, 0):.1f}s".replace(".0", "")
    rest = round(seconds)
    parts: list[str] = []
    for unit, size in ("d", 86400), ("h", 3600), ("m", 60), ("s", 1):
        amount, rest = divmod(rest, size)
        if amount or parts:
            parts.append(f"{amount}{unit}" if amount else "")
    return "".join(parts[:2])


def format_moment(moment: float, now: float) -> str:
    then = datetime.fromtimestamp(moment)
    today = then.date() == datetime.fromtimestamp(now).date()
    return then.strftime("%H:%M:%S" if today else "%Y-%m-%d %H:%M")


def iso(moment: float) -> str:
    return datetime.fromtimestamp(moment).astimezone().isoformat(timespec="milliseconds")
