from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from claude_cron.model.schedule import Every, grouped, parse_schedule, times_between


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def times(text, start, count, zone="UTC"):
    schedule, moment, found = parse_schedule(text, zone), utc(start), []
    for _ in range(count):
        moment = schedule.after(moment, utc(start))
        found.append(f"{datetime.fromtimestamp(moment, UTC):%m-%d %H:%M:%S}".removesuffix(":00"))
    return found


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("15 7 * * MON", ["01-04 07:15", "01-11 07:15"]),
        ("*/20 * * * * *", ["01-01 00:00:20", "01-01 00:00:40"]),
        ("@weekly", ["01-03 00:00", "01-10 00:00"]),
        ("@every 1h30m", ["01-01 01:30", "01-01 03:00"]),
        ("0 0 ? feb *", ["02-01 00:00", "02-02 00:00"]),
        ("0 0 */10 * mon", ["01-04 00:00", "01-11 00:00", "01-18 00:00", "01-21 00:00"]),
        ("0 0 * * 3/2", ["01-06 00:00", "01-08 00:00", "01-13 00:00"]),
    ],
)
def test_ccrons_dialect(text, expected):
    assert times(text, "2027-01-01", len(expected)) == expected


def test_zone_in_the_schedule():
    assert times("CRON_TZ=Europe/Oslo 20 6 * * *", "2027-01-01", 1, None) == ["01-01 05:20"]


@pytest.mark.parametrize("seconds", ["", "0 "])
def test_clocks_change(seconds):
    def new_york(text, start, count):
        return times(seconds + text, start, count, "America/New_York")

    assert new_york("30 2 * * *", "2027-03-14", 2) == ["03-14 07:00", "03-15 06:30"]
    assert new_york("30 1 * * *", "2026-11-01", 2) == ["11-01 05:30", "11-02 06:30"]
    assert new_york("30 1 * * *", "2026-11-01 06:10", 1) == ["11-02 06:30"]
    both_hours = ["11-01 05:00", "11-01 05:30", "11-01 06:00", "11-01 06:30", "11-01 07:00"]
    assert new_york("*/30 * * * *", "2026-11-01 04:45", 5) == both_hours


@pytest.mark.parametrize(
    "text",
    ["0 0 30 2 *", "61 * * * *", "* * *", "@reboot", "CRON_TZ=Europe/Oslo", "TZ=Mars @daily"],
)
def test_impossible(text):
    with pytest.raises(ValueError, match="write it like"):
        parse_schedule(text)


@given(
    st.sampled_from(["*/7 * * * *", "30 1,2 * * *", "*/15 30 1 * * *", "0 0 31 * *", "@every 7s"]),
    st.sampled_from(["America/New_York", "Australia/Lord_Howe", "Africa/Cairo", "UTC"]),
    st.sampled_from(["2026-11-01", "2027-03-14", "2027-04-03", "2027-04-29"]),
    st.floats(0, 86400),
)
def test_next_time_is_later_and_none_lies_between(text, zone, day, offset):
    schedule, moment = parse_schedule(text, zone), utc(day) + offset
    due = schedule.after(moment, 0)
    assert due > moment
    assert schedule.after(max(due - 0.5, moment), 0) == due


@given(st.integers(1, 5000), st.integers(0, 20_000))
def test_every_due_time_is_counted_in_few_records(interval, away):
    records = grouped(times := times_between(Every(interval), 0, 0, away))
    assert len(records) <= 51
    if away // interval < 10_000:
        assert sum(count for _, count in records) == away // interval
    assert times[-1:] == ([away // interval * interval] if away >= interval else [])
