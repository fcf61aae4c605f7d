from datetime import datetime

from claude_cron.claude.inner_loop import InnerLoop

NOON = datetime(2027, 1, 2, 12, 0, 30).timestamp()
EVERY_FIVE = {"id": "a", "schedule": "*/5 * * * *", "recurring": True}


def started(*tasks):
    loop = InnerLoop()
    loop.listed(list(tasks), NOON)
    loop.started = True
    return loop


def test_overdue_five_minutes_after_its_stated_time():
    loop = started(EVERY_FIVE | {"next_fire_at": (NOON + 100) * 1000})
    assert not loop.is_overdue(NOON + 399)
    assert loop.is_overdue(NOON + 401)


def test_without_a_stated_time_a_whole_period_of_delay_is_allowed():
    loop = started(EVERY_FIVE)
    assert not loop.is_overdue(NOON + 14 * 60)
    assert loop.is_overdue(NOON + 15 * 60)


def test_fire_that_a_long_turn_held_up_is_not_overdue():
    loop = started(EVERY_FIVE | {"next_fire_at": (NOON + 100) * 1000})
    loop.turn_ended(NOON + 3600)
    assert not loop.is_overdue(NOON + 3700)


def test_self_paced_loop_lives_while_it_has_a_wake_up():
    loop = started({"id": "a", "recurring": False, "loop": True})
    loop.listed([{"id": "b", "recurring": False, "loop": True}], NOON)
    assert loop.alive
    loop.listed([], NOON)
    assert not loop.alive


def test_loop_that_the_user_had_started_is_not_ours():
    loop = started(EVERY_FIVE)
    loop.expect_start()
    loop.started = True
    assert not loop.alive
