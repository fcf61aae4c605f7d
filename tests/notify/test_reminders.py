"""A trouble that goes on is told again, less and less often."""

import pytest

from claude_cron.model.outcome import Cause
from claude_cron.model.run import Run
from claude_cron.model.target import Target, TargetKind
from claude_cron.notify.planning import plan_notifications
from claude_cron.store.store import Store

HOUR, DAY = 3600, 86400
TARGET = Target(TargetKind.WEBHOOK, "http://127.0.0.1/")


@pytest.fixture
def tell(tmp_path):
    """Ends a run at that time, and returns the delivery that it brings, if any."""
    store = Store(tmp_path)

    def tell(now, cause=Cause.SCRIPT, reason="disk full", job="j", **more):
        before = len(store.deliveries.unsent())
        run = Run(job=job, started_at=now, outcome=cause.outcome, cause=cause, **more)
        run.reason = f"{reason} at {now}"
        store.history.save(run)
        store.deliveries.expect(run.id, [TARGET])
        plan_notifications(store, now)
        return next(iter(store.deliveries.unsent()[before:]), None)

    yield tell
    store.db.close()


@pytest.mark.parametrize(
    "cause",
    [Cause.SCRIPT, Cause.PROBE, Cause.OVERLAP, Cause.DOWNTIME, Cause.SIGNED_OUT, Cause.USAGE_LIMIT],
)
def test_intervals_double_up_to_twenty_hours(tell, cause):
    told = [hour for hour in range(110) if tell(hour * HOUR, cause)]
    assert told == [0, 1, 3, 7, 15, 31, 51, 71, 91]


def test_daily_job_is_told_of_each_day_though_a_run_ends_a_little_sooner(tell):
    assert all(tell(day * (DAY - 600)) for day in range(10))


def test_another_trouble_and_a_recovery_each_start_afresh(tell):
    assert [tell(hour * HOUR).is_reminder for hour in (0, 1, 3)] == [False, True, True]
    assert [tell(hour * HOUR, reason="no route").is_reminder for hour in (4, 5)] == [False, True]
    assert tell(6 * HOUR, Cause.FINISHED).event == "recovery"
    assert [tell(hour * HOUR, reason="no route").is_reminder for hour in (7, 8)] == [False, True]


def test_jobs_share_the_reminders_of_their_account(tell):
    told = [
        (hour, job)
        for hour in range(3)
        for job in "ab"
        if tell(hour * HOUR, Cause.SIGNED_OUT, job=job)
    ]
    assert told == [(0, "a"), (1, "a")]


def test_failure_that_halts_the_job_is_news(tell):
    tell(0)
    assert not tell(1, halt_message="It runs no more.").is_reminder


def test_alert_that_was_told_with_the_clock_ahead_is_not_silenced(tell):
    tell(40 * DAY)
    assert [hour for hour in range(8) if tell(hour * HOUR)] == [0, 2, 6]


def test_small_step_back_of_the_clock_is_no_reason_for_a_reminder(tell):
    tell(HOUR)
    assert tell(HOUR - 5) is None
