from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from claude_cron.model import parsers
from claude_cron.model.times import format_duration, parse_duration, parse_moment
from claude_cron.model.window import Window

OSLO = ZoneInfo("Europe/Oslo")


def oslo(text):
    return datetime.fromisoformat(text).replace(tzinfo=OSLO).timestamp()


@pytest.mark.parametrize(
    ("text", "seconds"),
    {
        "30s": 30,
        "10m": 600,
        "1.5h": 5400,
        "1h30m": 5400,
        "1h 30m": 5400,
        "2 hours": 7200,
        "1 hour and 5 minutes": 3900,
        "45": 45,
        "2H": 7200,
        "500ms": 0.5,
        "1d": 86400,
    }.items(),
)
def test_interval(text, seconds):
    assert parsers.INTERVAL.parse(text) == seconds


@pytest.mark.parametrize("text", ["0", "0s", "soon", "-5m", "1M", "1h30", "1,5h", "inf", "99y", ""])
def test_not_an_interval(text):
    with pytest.raises(ValueError, match=r"write|such as|ten years|empty"):
        parsers.INTERVAL.parse(text)


@given(st.integers(1, 3599))
def test_a_duration_reads_back_as_it_is_shown(seconds):
    assert parse_duration(format_duration(seconds)) == seconds


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("06:30", "2027-03-28 06:30"),  # the night in which the clocks go forward
        ("11pm", "2027-03-27 23:00"),
        ("8h", "2027-03-28 07:00"),
        ("2027-04-01 12:00", "2027-04-01 12:00"),
        ("2027-04-01T10:00Z", "2027-04-01 12:00"),
    ],
)
def test_moment(text, moment):
    assert parse_moment(text, oslo("2027-03-27 22:00"), OSLO) == oslo(moment)


@pytest.mark.parametrize(
    ("window", "now", "opens"),
    [
        ("22:00-06:30", "01 23:00", "01 23:00"),
        ("22:00-06:30", "01 06:29", "01 06:29"),
        ("22:00-06:30", "01 06:30", "01 22:00"),
        ("9am - 5pm", "01 17:00", "02 09:00"),
        ("09:00-24:00", "01 08:00", "01 09:00"),
    ],
)
def test_window(window, now, opens):
    assert Window.parse(window).next_open(oslo(f"2027-01-{now}"), OSLO) == oslo(f"2027-01-{opens}")
