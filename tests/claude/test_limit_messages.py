from datetime import datetime

import pytest

from claude_cron.claude.usage_limits import is_usage_limit, limited_model, reset_time


def utc(text):
    return datetime.fromisoformat(f"2026-{text}Z").timestamp()


@pytest.mark.parametrize(
    ("message", "now", "resets"),
    [
        ("You've hit your session limit · resets 3:45pm (UTC)", "06-05 12:00", "06-05 15:45"),
        ("You've hit your session limit · resets 3:45pm (UTC)", "06-05 15:48", "06-05 15:45"),
        ("You've hit your weekly limit · resets Mon 12:00am (UTC)", "06-05 12:00", "06-08 00:00"),
        ("hit your session limit · resets 6:50am (America/New_York)", "06-05 12:00", "06-06 10:50"),
        ("hit your weekly limit · resets Aug 3, 7am (Europe/Zurich)", "07-30 12:00", "08-03 05:00"),
        ("weekly limit · resets Jun 9 at 1am (America/Sao_Paulo)", "06-05 12:00", "06-09 04:00"),
        ("spend limit reached (daily; resets 2026-08-09 00:00 UTC)", "08-08 12:00", "08-09 00:00"),
        ("Your limit will reset at 1pm (Etc/GMT+5).", "06-05 12:00", "06-05 18:00"),
        ("Limit reached · continuing automatically at 3:45pm (UTC)", "06-05 12:00", "06-05 15:45"),
        ("You've hit your weekly limit · resets Nov 3 (UTC)", "10-30 12:00", "11-03 00:00"),
        ("You've hit your weekly limit · resets Nov 3 (UTC)", "11-03 09:00", "11-03 00:00"),
        ("Claude AI usage limit reached|1780675200", "06-05 12:00", "06-05 16:00"),
    ],
)
def test_reset_time(message, now, resets):
    assert is_usage_limit(message)
    assert reset_time(message, utc(now)) == utc(resets)


def test_time_without_a_zone_is_local():
    noon = datetime(2026, 6, 5, 12).timestamp()
    assert reset_time("5-hour limit reached ∙ resets 3pm", noon) == noon + 3 * 3600
    assert reset_time("continuing automatically at 3:45pm", noon) == noon + 3.75 * 3600
    assert reset_time("resets Jun 6", noon) == noon + 12 * 3600


@pytest.mark.parametrize(
    ("message", "model"),
    [
        ("You've hit your Opus limit · resets 3pm", "opus"),
        ("Sonnet weekly limit reached", "sonnet"),
        ("You've hit your weekly limit · try /model opus", ""),
    ],
)
def test_limit_of_one_model(message, model):
    assert limited_model(message) == model


def test_busy_server_is_no_usage_limit():
    assert not is_usage_limit("Server is temporarily limiting requests (not your usage limit)")
