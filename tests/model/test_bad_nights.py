"""Sleep, wrong clocks, runs that hang and a lost history, played through the policy."""

import pytest

from claude_cron.model import decisions as d
from claude_cron.model.loop import LoopSpec
from claude_cron.model.outcome import Cause
from claude_cron.model.state import EndCause, Halt
from claude_cron.model.times import format_moment
from tests.model.night import EVENING, Night, job_file

HOUR, DAY = 3600, 86400  # EVENING is 08:00 UTC


def loop(every, **options):
    return LoopSpec("restart", "/srv", "go", {"every": every, **options}).job()


def missed(night):
    return [skip.run.due_at - EVENING for skip in night.skips if skip.cause is Cause.DOWNTIME]


def test_ticks_that_a_loop_sleeps_through_are_missed_but_for_the_last():
    night = Night(loop("1h")).play(60)
    night.now += 8 * HOUR
    assert night.play(60).starts == [0, 8 * HOUR + 60]
    assert missed(night) == [n * HOUR for n in range(1, 8)]
    assert "daemon" not in night.skips[0].reason


def test_loop_that_sleeps_past_its_end_has_missed_every_tick():
    night = Night(loop("1h", until="150m")).play(60)
    night.now += 8 * HOUR
    assert (night.play(60).starts, missed(night)) == ([0], [HOUR, 2 * HOUR])


@pytest.mark.parametrize("kind", [loop, job_file])
def test_times_outside_the_window_are_not_missed(kind):
    clock = [format_moment(EVENING + offset, EVENING + offset)[:5] for offset in (0, 90 * 60)]
    night = Night(kind(every="1h", window="-".join(clock))).play(60)
    night.now += 8 * HOUR
    assert missed(night.play(60)) == [HOUR]


def set_ahead_and_back(night, by, ahead_for=120):
    night.now += by
    night.play(ahead_for)
    night.now -= by
    night.tell(d.ClockSetBack())
    night.runs.clear()
    return night


@pytest.mark.parametrize("by", [600, 9 * HOUR, 40 * DAY])
@pytest.mark.parametrize("fields", [{"every": "60s"}, {"schedule": '"* * * * *"'}, {"every": 0}])
def test_job_carries_on_at_once_when_the_clock_is_set_right(fields, by):
    night = set_ahead_and_back(Night(job_file(**fields)), by)
    assert night.play(70).starts[0] <= 190


def test_small_correction_repeats_no_interval():
    night = Night(job_file(every="24h")).play(DAY + 20)
    night.now -= 30
    night.tell(d.ClockSetBack())
    assert night.play(DAY + 20).starts == [DAY, 2 * DAY]


def test_job_that_was_first_seen_by_the_wrong_clock_carries_on_too():
    night = Night(job_file(every="60s", until="10m"))
    night.now -= 9 * HOUR
    night.tell(d.ClockSetBack())
    assert len(night.play(DAY).runs) == 9


@pytest.mark.parametrize(("by", "again"), [(HOUR, []), (9 * HOUR, [HOUR])])
def test_fixed_time_is_repeated_only_if_the_clock_was_plainly_wrong(by, again):
    night = set_ahead_and_back(Night(job_file(schedule='"0 9 * * *"', timezone="UTC")), by)
    assert night.play(12 * HOUR).starts == again


@pytest.mark.parametrize(("by", "starts"), [(9 * HOUR, []), (40 * DAY, [HOUR])])
def test_one_off_job_runs_once_whether_the_wrong_clock_ran_it_or_missed_it(by, starts):
    night = set_ahead_and_back(Night(job_file(at="09:00", timezone="UTC")), by)
    assert night.play(2 * DAY).starts == starts


def test_job_that_the_wrong_clock_has_ended_goes_on():
    night = set_ahead_and_back(Night(job_file(every="1h", until="3h")), 40 * DAY)
    assert len(night.play(DAY).runs) == 2


def test_retry_and_back_off_do_not_wait_for_the_wrong_clock():
    night = Night(job_file(every="1h", retries=1, retry_delay="10m"), [Cause.OUTAGE])
    assert set_ahead_and_back(night, 9 * HOUR).play(5).runs[0].attempt == 2


def causes_of_skips(job, seconds, usual=0):
    """A run begins at the job's first time, and never ends."""
    night = Night(job)
    night.now += job.every
    night.tell(d.Tick())
    night.tell(d.Claimed(night.state.queue[0]))
    run = d.RunUnderWay(night.now + 0.1, usual)
    for _ in range(0, seconds, 60):
        night.now += 60
        night.tell(d.Tick(d.Activity.RUNNING, under_way=run))
    return [skip.cause for skip in night.skips if skip.cause is not Cause.DOWNTIME]


def test_script_counts_as_stuck_from_the_second_time_that_it_blocks():
    script = job_file(type="shell", every="60s")
    assert causes_of_skips(script, 180) == [Cause.OVERLAP, Cause.STUCK, Cause.STUCK]


def test_job_that_is_always_slow_is_stuck_only_at_twice_its_usual_length():
    causes = causes_of_skips(job_file(type="shell", every="60s"), 360, usual=160)
    assert causes == [*[Cause.OVERLAP] * 5, Cause.STUCK]


@pytest.mark.parametrize(
    "fields", [{}, {"type": "shell", "from_end": True}, {"type": "shell", "every": 0}]
)
def test_run_that_is_promised_no_length_is_stuck_only_after_half_an_hour(fields):
    job = job_file(**{"every": "60s"} | fields)
    assert Cause.STUCK not in causes_of_skips(job, 1800)
    assert Cause.STUCK in causes_of_skips(job, 1860)


@pytest.mark.parametrize("job", [loop("2m", max_runs="1"), job_file(every="2m", max_runs=1)])
def test_probe_that_fails_is_tried_until_it_works_and_counts_as_no_run(job):
    night = Night(job, [Cause.PROBE] * 9).play(DAY)
    assert len(night.runs) == 10
    assert [halt.cause for halt in night.halts] == [EndCause.MAX_RUNS]


@pytest.mark.parametrize(
    ("fields", "waits"),
    [
        ({"max_cost": 5}, True),
        ({"max_runs": 5}, True),
        ({"until": "06:30"}, True),
        ({"until": "2030-01-01"}, False),
        ({}, False),
    ],
)
def test_limit_whose_count_is_lost_has_its_job_wait_for_unpause(fields, waits):
    night = Night(job_file(every="60s", run_at_once=True, **fields))
    night.tell(d.HistoryLost())
    assert bool(night.play(100).runs) != waits
    night.tell(d.Unpaused())
    assert night.play(100).runs


def test_lost_history_repeats_no_first_run_and_ends_no_halt():
    daily = Night(job_file(every="24h", run_at_once=True))
    daily.tell(d.HistoryLost())
    assert daily.play(DAY + 1).starts == [DAY]
    halted = Night(job_file(every=0))
    halted.tell(d.HistoryLost(Halt(EndCause.MAX_FAILURES, "3 failures in a row")))
    assert (halted.play(DAY).runs, halted.halts) == ([], [])
