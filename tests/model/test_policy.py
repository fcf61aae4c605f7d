"""Whole nights, played through the policy in a moment."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from claude_cron.model import decisions as d
from claude_cron.model import front_matter, policy
from claude_cron.model.job_file import read_job
from claude_cron.model.limits import Hold, LimitReadings
from claude_cron.model.loop import LoopSpec
from claude_cron.model.loop_to_job import job_fields
from claude_cron.model.outcome import Cause, Outcome, Verdict
from claude_cron.model.run import Run, Trigger
from claude_cron.model.state import EndCause, JobState
from tests.model.night import EVENING, RESET_AFTER, Night, job_file

OK, FAILED, OUTAGE, LIMITED = Cause.FINISHED, Cause.VERIFY, Cause.OUTAGE, Cause.USAGE_LIMIT
AUTH = Cause.SIGNED_OUT


def loop(every, **options):
    return LoopSpec("restart", "/srv", "go", {"every": every, **options}).job()


def end_causes(night):
    return [halt.cause for halt in night.halts]


def test_ticks_do_not_drift():
    assert Night(loop("60")).play(200).starts == [0, 60, 120, 180]


def test_ticks_that_pass_during_a_long_run_collapse_into_one():
    night = Night(loop("60"), duration=200).play(500)
    assert (night.starts, night.skips) == ([0, 200, 400], [])


def test_from_end_counts_from_the_end_of_each_run():
    assert Night(loop("60", from_end=True)).play(200).starts == [0, 70, 140]


def test_time_that_comes_during_a_jobs_run_is_skipped():
    night = Night(job_file(every="60s"), duration=90).play(200)
    assert night.starts == [60, 180]
    assert {skip.cause for skip in night.skips} == {Cause.OVERLAP}


@pytest.mark.parametrize("job", [loop("0", max_failures="0"), job_file(every=0, max_failures=0)])
def test_back_to_back_runs_back_off_after_failures(job):
    night = Night(job, [OK, FAILED, FAILED, OUTAGE, OK]).play(70)
    assert night.starts == [0, 10, 22, 36, 54, 64]


def test_back_to_back_job_that_a_gate_skips_does_not_spin():
    assert Night(job_file(every=0), [Cause.GATE] * 9, duration=0).play(12).starts == [0, 5, 10]


def test_back_off_doubles_up_to_a_quarter_of_an_hour():
    assert [policy.back_off(n) for n in (0, 1, 2, 3, 5000)] == [0, 2, 4, 8, 900]


def test_limit_that_outlasts_its_printed_time_gets_a_short_wait():
    assert policy.hold_end(resets_at=10_000 - 180, now=10_000) == 10_180


def test_only_failures_count_and_only_success_clears_them():
    causes = [FAILED, OK, FAILED, OUTAGE, LIMITED, FAILED, Cause.TIMEOUT]
    night = Night(loop("60"), causes).play(9000)
    assert len(night.runs) == len(causes)
    assert night.halts == [(EndCause.MAX_FAILURES, "3 failures in a row (--max-failures): why")]


def test_only_the_last_try_counts():
    night = Night(loop("1h", retries="2", max_failures="1"), [FAILED] * 9).play(9000)
    assert [run.attempt for run in night.runs] == [1, 2, 3]
    assert night.starts == [0, 15, 35]
    assert (night.state.runs, end_causes(night)) == (1, [EndCause.MAX_FAILURES])


def test_limited_run_is_not_counted_and_goes_on_after_the_reset():
    night = Night(loop("60", max_runs="1"), [LIMITED]).play(9000)
    assert night.starts == [0, 10 + RESET_AFTER + policy.RESET_MARGIN]
    assert end_causes(night) == [EndCause.MAX_RUNS]


def test_signed_out_job_tries_every_five_minutes_and_never_halts():
    night = Night(job_file(every="60s", max_failures=1), [AUTH] * 4).play(1350)
    assert night.starts == [60, 370, 680, 990, 1300, 1320]
    assert night.halts == []


def test_loop_that_is_signed_out_from_the_start_ends():
    assert end_causes(Night(loop("60"), [AUTH]).play(900)) == [EndCause.NEEDS_PERSON]


def test_goal_that_is_met_already_starts_no_run():
    night = Night(loop("60", stop_when="x"), goal_after=0).play(900)
    assert (night.runs, night.halts) == ([], [(EndCause.STOP_WHEN, "--stop-when succeeded")])


def test_goal_is_not_checked_after_a_run_that_will_be_retried():
    night = Night(loop("1h", stop_when="x", retries="2"), [FAILED, FAILED], goal_after=1).play(900)
    assert (len(night.runs), night.goal_checks) == (3, 2)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"max_runs": 2}, "`max_runs` is reached"),
        ({"max_cost": 2}, "`max_cost` is reached"),
        ({"until": "150s"}, "`until` is reached before another run can start"),
        ({"stop_when": "x"}, "`stop_when` succeeded"),
    ],
)
def test_finished_job_says_why_once_and_adds_no_skips(fields, reason):
    night = Night(job_file(every="60s", **fields), cost=1, goal_after=2).play(9000)
    assert (night.starts, night.skips) == ([60, 120], [])
    assert [halt.reason for halt in night.halts] == [reason]


def test_job_that_has_failed_too_often_records_its_times_until_it_is_unpaused():
    night = Night(job_file(every="60s", max_failures=1), [FAILED]).play(200)
    assert [skip.cause for skip in night.skips] == [Cause.PAUSED] * 2
    night.tell(d.Unpaused())
    assert night.play(60).starts == [60, 240]


def test_edit_restarts_the_counts_but_not_a_relative_until():
    night = Night(job_file(every="60s", until="5m", max_runs=3)).play(130)
    night.tell(d.Loaded(2))
    assert night.play(9000).starts == [60, 120, 180, 240]
    night.tell(d.Loaded(3))
    assert end_causes(night.play(9000)) == [EndCause.UNTIL]


def test_another_until_counts_from_the_edit():
    night = Night(job_file(every="60s", until="90s")).play(600)
    night.job = job_file(every="60s", until="100s")
    night.tell(d.Loaded(2))
    assert night.play(9000).starts == [60, 660]


def test_pause_keeps_a_loops_counts_and_catches_nothing_up():
    night = Night(loop("60", max_runs="3")).play(70)
    night.paused = "by hand"
    night.play(200)
    night.paused = ""
    night.tell(d.Unpaused())
    assert night.play(9000).starts == [0, 60, 300]


def test_loop_ends_at_once_if_its_hold_outlasts_until():
    night = Night(loop("60", until="10m"), [LIMITED]).play(20)
    assert end_causes(night) == [EndCause.UNTIL]


def by_hand(night, cause):
    run = Run.of(night.job, Trigger.HAND, night.now)
    run.conclude(verdict := Verdict(cause, "why"), night.now, str)
    return night.tell(d.RunEnded(run, verdict))


def test_back_to_back_loop_goes_on_when_its_hold_is_lifted():
    night = Night(loop("0"), [LIMITED]).play(100)
    night.hold = None
    assert night.play(15).starts == [0, 100, 110]


def test_success_by_hand_takes_the_place_of_a_loops_retry():
    night = Night(loop("1h", retries="1", retry_delay="10m"), [FAILED]).play(20)
    by_hand(night, OK)
    assert night.play(900).starts == [0]


def test_retry_that_max_cost_prevents_is_cancelled_so_that_the_failure_is_told():
    night = Night(job_file(every="60s", retries=2, max_cost=1), [FAILED], cost=1).play(900)
    assert [skip.run.attempt for skip in night.skips] == [2]


def test_goal_is_checked_while_nothing_changes():
    night = Night(loop("60", stop_when="x"), [OK, *[Cause.UNCHANGED] * 9], goal_after=3).play(900)
    assert end_causes(night) == [EndCause.STOP_WHEN]
    assert len(night.runs) == 3


def test_unpause_restarts_an_until_that_has_passed_during_the_pause():
    night = Night(job_file(every="60s", until="90s", enabled=False)).play(600)
    night.tell(d.Unpaused())
    night.job = job_file(every="60s", until="90s")
    night.tell(d.Loaded(2))
    assert night.play(900).starts == [660]


def test_job_that_no_daemon_has_seen_is_never_halted():
    job = job_file(stop_when="x", max_runs=1)
    run = Run.of(job, Trigger.REQUEST, EVENING)
    assert policy.decide(job, JobState(), d.Claimed(run), EVENING).actions == [d.Start(run)]
    run.conclude(verdict := Verdict(OK, "why"), EVENING, str)
    assert policy.decide(job, JobState(), d.RunEnded(run, verdict), EVENING).actions == []


def test_run_by_hand_is_only_a_trial_for_a_job_file():
    night = Night(job_file(every="1h", max_runs=1, retries=3))
    before = night.state
    assert by_hand(night, FAILED) == (before, [])


@pytest.mark.parametrize(
    ("fields", "readings", "reason"),
    [
        ({}, LimitReadings(Hold(EVENING + 9, "no quota", "limited")), "held: no quota"),
        ({"max_usage": "80%"}, LimitReadings(None, {"weekly": (81, EVENING + 9)}), "weekly window"),
        ({"max_cost_per_day": 2}, LimitReadings(cost_today=2), "`max_cost_per_day` is spent"),
        ({}, LimitReadings(total_cost_today=5, total_cap=5), "config.yaml is spent"),
    ],
)
def test_cap_has_runs_wait(fields, readings, reason):
    job = job_file(**fields)
    assert reason in policy.start_delay(job, readings, EVENING).reason
    assert policy.start_delay(job, LimitReadings(), EVENING) is None


SPECS = st.builds(
    lambda mode, options: LoopSpec(mode, "/srv", "go", options),
    st.sampled_from(["restart", "clear", "compact"]),
    st.fixed_dictionaries(
        {"every": st.sampled_from(["0", "31", "60", "600"])},
        optional={
            "from_end": st.just(True),
            "retries": st.sampled_from(["1", "3"]),
            "max_runs": st.sampled_from(["1", "5"]),
            "max_cost": st.just("4"),
            "max_failures": st.sampled_from(["0", "1"]),
            "until": st.sampled_from(["100s", "25m"]),
            "stop_when": st.just("x"),
            "verify": st.just("x"),
        },
    ),
)
# A loop ends on the causes that need a person, since one has just started it. A job waits.
CAUSES = st.lists(
    st.sampled_from([OK, FAILED, OUTAGE, LIMITED, Cause.TIMEOUT, Cause.DENY_RULE, Cause.UNCHANGED]),
    max_size=12,
)
DURATIONS = st.sampled_from([29, 97, 701])


def as_job_file(spec):
    fields, _ = job_fields(spec, EVENING, EVENING)
    return read_job("j", front_matter.write(fields, spec.prompt)).job


@settings(max_examples=150)
@given(SPECS, CAUSES, DURATIONS, st.integers(0, 9))
def test_loop_and_the_same_job_file_behave_alike(spec, causes, duration, goal_after):
    as_loop, as_file = (
        Night(job, causes, duration, cost=1, goal_after=goal_after).play(2500)
        for job in (spec.job(), as_job_file(spec))
    )
    assert as_loop.starts == as_file.starts
    assert [run.attempt for run in as_loop.runs] == [run.attempt for run in as_file.runs]
    assert end_causes(as_loop.play(1)) == end_causes(as_file.play(1))


@settings(max_examples=100)
@given(SPECS, CAUSES, DURATIONS)
def test_no_night_passes_a_limit(spec, causes, duration):
    night = Night(job := as_job_file(spec), causes, duration, cost=1).play(2500)
    counted = [run for run in night.runs if policy.meaning(job, run.cause).is_run]
    assert sum(not policy.will_retry(job, run) for run in counted) <= (job.max_runs or 999)
    assert len(night.runs) <= (job.max_cost or 999)
    assert all(run.started_at <= policy.deadline(job, night.state) for run in night.runs)
    assert all(run.attempt <= job.retries + 1 for run in night.runs)
    assert len(night.halts) <= 1
    for before, run in pairwise(night.runs):
        assert run.started_at >= (before.resets_at or before.ended_at)


@given(st.sampled_from([31, 60, 600]), CAUSES, DURATIONS)
def test_each_due_time_of_a_job_is_run_or_on_record(every, causes, duration):
    night = Night(job_file(every=every, max_failures=0), causes, duration).play(2500)
    runs = [*night.runs, *night.state.queue, *(skip.run for skip in night.skips)]
    times = sorted(run.due_at - EVENING for run in runs if run.trigger is Trigger.SCHEDULE)
    assert times == list(range(every, int(night.state.seen - EVENING) + 1, every))


@pytest.mark.parametrize("cause", Cause)
def test_failure_is_a_counted_run_and_a_hold_is_none(cause):
    meaning = policy.meaning(job_file(), cause)
    assert meaning.is_run or not meaning.is_failure
    assert not (meaning.sets_hold and meaning.is_run)
    assert meaning.sets_hold == (cause.outcome in (Outcome.LIMITED, Outcome.AUTH))


IDLE, BUSY = d.Progress(has_passed=True, idle=1), d.Progress(has_changed=True, has_passed=True)


@pytest.mark.parametrize(
    ("job", "runs"),
    [(loop("0"), 6), (loop("0", max_idle="0"), 9), (loop("10"), 9), (loop("10", max_idle="2"), 2)],
)
def test_runs_that_change_nothing_end_a_loop(job, runs):
    night = Night(job, work=[IDLE, IDLE, BUSY, *[IDLE] * 6]).play(90)
    assert len(night.runs) == runs
    assert end_causes(night) == ([EndCause.MAX_IDLE] if runs < 9 else [])


def test_a_blocked_task_is_one_failure_and_the_last_task_ends_the_loop():
    attempts = [d.Progress(failures=0), d.Progress(failures=1)]
    blocked = Night(loop("0"), [FAILED] * 9, work=attempts * 3).play(1000)
    assert (len(blocked.runs), end_causes(blocked)) == (6, [EndCause.MAX_FAILURES])
    done = Night(loop("0"), work=[BUSY, BUSY._replace(is_list_done=True)]).play(1000)
    assert (len(done.runs), end_causes(done)) == (2, [EndCause.TASKS_DONE])


@pytest.mark.parametrize("cause", [Cause.BROKEN_CHECK, Cause.UNSAVED])
def test_a_worktree_that_needs_a_person_halts_its_job_at_once(cause):
    night = Night(job_file(every=60, retries=3), [cause]).play(1000)
    assert (len(night.runs), end_causes(night)) == (1, [EndCause.NEEDS_PERSON])
