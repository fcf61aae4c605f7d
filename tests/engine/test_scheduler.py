"""Sleep, downtime and edits, on an injected clock."""

import math
from datetime import datetime

import pytest

from claude_cron.engine.actions import apply
from claude_cron.engine.limits import LimitReader
from claude_cron.engine.scheduler import Scheduler
from claude_cron.model.decisions import Activity, Tick, Unpaused
from claude_cron.model.outcome import Cause
from claude_cron.model.run import Run, Trigger
from claude_cron.store.job_files import JobFiles
from claude_cron.store.probes import ProbeOutput
from claude_cron.store.store import Store


def at(text):
    return datetime.fromisoformat(f"2027-01-{text}Z").timestamp()


class Bench:
    def __init__(self, base):
        self.files, self.store = JobFiles(base), Store(base)
        self.restart()

    def restart(self):
        self.scheduler = Scheduler(self.store, lambda line: None)

    def add(self, name="j", **fields):
        timing = {} if "every" in fields else {"schedule": "0 9 * * *"}
        self.files.create(name, {"type": "shell", "timezone": "UTC"} | timing | fields, "true")

    def wake(self, time):
        self.scheduler.reload(at(time))
        self.scheduler.tick(at(time), lambda job: Tick())

    @property
    def runs(self):
        return [(run.outcome, run.due_at) for run in self.store.history.select("ORDER BY due_at")]


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def test_sleep_over_the_due_time_gives_one_late_run(bench):
    bench.add()
    for time in "01 08:59", "01 09:30", "01 09:31":
        bench.wake(time)
    assert bench.runs == [("queued", at("01 09:00"))]
    assert bench.store.queue.waiting()[0].late


@pytest.mark.parametrize(("fields", "time"), [({}, "01 21:01"), ({"catch_up": False}, "01 09:05")])
def test_past_the_catch_up_window_it_is_missed(bench, fields, time):
    bench.add(**fields)
    bench.wake("01 08:59")
    bench.restart()
    bench.wake(time)
    assert bench.runs == [("missed", at("01 09:00"))]


def test_no_stampede_on_waking(bench):
    for name in "abcde":
        bench.add(name)
    bench.wake("01 10:00")
    bench.wake("04 10:00")
    assert [(run.job, run.due_at) for run in bench.store.queue.waiting()] == [
        (name, at("04 09:00")) for name in "abcde"
    ]
    assert [outcome for outcome, _ in bench.runs].count("missed") == 10


def test_a_month_away_from_a_job_for_every_second(bench):
    bench.add(schedule="* * * * * *")
    bench.wake("01 00:00")
    bench.wake("31 00:00")
    assert len(bench.runs) < 60
    assert bench.runs[-1] == ("queued", at("31 00:00"))


def test_times_before_it_was_seen_or_while_it_was_paused_are_not_caught_up(bench):
    bench.add()
    bench.wake("01 09:30")
    bench.files.update("j", {"enabled": False})
    bench.wake("01 10:00")
    bench.files.update("j", {"enabled": None})
    bench.restart()
    bench.wake("02 09:30")
    assert bench.runs == []


def test_timer_survives_a_restart_an_edit_and_a_half_saved_file(bench):
    bench.add(every="1h")
    bench.wake("01 09:10")
    bench.restart()
    path = bench.files.update("j", {}, body="echo changed").path
    bench.wake("01 09:40")
    text = path.read_text()
    path.write_text(text[:20])
    bench.wake("01 09:50")
    path.write_text(text)
    bench.wake("01 10:11")
    assert bench.runs == [("queued", at("01 10:10"))]


def test_clock_that_is_set_back_runs_nothing_twice(bench):
    bench.add()
    for time in "01 08:59", "01 09:00", "01 08:30", "01 09:00":
        bench.restart()
        bench.wake(time)
    assert bench.runs == [("queued", at("01 09:00"))]


def test_file_that_is_broken_at_the_start_keeps_its_timer(bench):
    bench.add(workdir="/srv")
    bench.wake("01 08:00")
    bench.wake("01 09:00")
    bench.store.queue.drop(bench.store.queue.waiting()[0], Cause.PAUSED, "")
    bench.files.path("j").write_text("---\ntimout: 1m\n---\ntrue")
    bench.restart()
    bench.wake("02 09:00")
    assert [(run.due_at, run.workdir) for run in bench.store.queue.waiting()] == [
        (at("02 09:00"), "/srv")
    ]


def test_a_pause_does_not_bring_back_a_time_that_is_over(bench):
    bench.add(schedule=None, at="09:00")
    for time, enabled in ("01 08:00", None), ("01 09:00", False), ("01 10:00", None):
        bench.wake(time)
        bench.files.update("j", {"enabled": enabled})
    bench.wake("01 11:00")
    bench.wake("02 09:00")
    assert bench.runs == [("queued", at("01 09:00"))]


def test_time_that_was_slept_through_is_missed_once_its_window_has_closed(bench):
    bench.add(window="08:00-10:00", workdir="/srv")
    bench.wake("01 08:00")
    bench.wake("01 10:30")
    now = at("01 10:30")
    assert bench.scheduler.dispatch(["j"], LimitReader(bench.store, now), now)[0] == []
    (run,) = bench.store.history.latest(9)
    assert (run.outcome, run.workdir) == ("missed", "/srv")


def test_run_that_a_slow_worker_is_about_to_claim_keeps_its_place(bench):
    bench.add(every="1m", queue=True)
    bench.wake("01 09:00")
    bench.wake("01 09:01")
    (assigned,) = bench.store.queue.waiting()
    for time in "01 09:02", "01 09:03":
        bench.scheduler.tick(at(time), lambda job: Tick(Activity.RUNNING, assigned=assigned.id))
    assert [run.due_at for run in bench.store.queue.waiting()] == [at("01 09:01"), at("01 09:03")]


def test_finished_job_that_another_process_has_unpaused_gets_its_times_again(bench):
    bench.add(every="1h", until="30m")
    bench.wake("01 09:00")
    bench.wake("01 09:31")
    assert bench.scheduler.next_tick == math.inf
    apply(bench.store, bench.files.get("j").job, Unpaused(), at("01 10:50"))
    bench.wake("01 10:51")
    assert bench.scheduler.next_tick == at("01 11:00")


def test_removed_job_leaves_its_runs_and_no_state(bench):
    bench.add(when_changed="date")
    bench.wake("01 08:00")
    bench.wake("02 23:00")
    bench.store.probes.save(job := bench.files.get("j").job, ProbeOutput("digest", "text"))
    bench.files.remove("j")
    bench.wake("03 08:00")
    assert (bench.store.states.all(), bench.store.probes.get(job)) == ({}, ProbeOutput())
    assert len(bench.runs) == 2


def test_skips_share_a_record_only_with_their_own_kind(bench):
    for due, trigger in enumerate(["retry", "schedule", "schedule"], 1):
        bench.store.queue.skip(
            Run(job="j", trigger=Trigger(trigger), started_at=due), Cause.HELD, "held"
        )
    assert [run.repeats for run in bench.store.history.latest(9)] == [1, 2]


def test_skips_that_show_a_trouble_are_put_up_for_telling_once_an_hour(bench):
    told_at = []
    for minute in range(1, 150):
        run = Run(job="j", trigger=Trigger.SCHEDULE, started_at=minute * 60)
        bench.store.queue.skip(run, Cause.STUCK, "it hangs")
        told_at += [minute for _ in bench.store.deliveries.take_expected()]
    assert told_at == [1, 61, 121]
