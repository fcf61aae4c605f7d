"""When a run has gone on for so long that the user should hear of it. Nothing ends it."""

import shlex

from claude_cron.model.decisions import RunUnderWay
from claude_cron.model.job import Job
from claude_cron.model.options import JobType
from claude_cron.model.times import format_duration

SHORTEST_HANG = 10  # on a busy machine, a mere start can outlast two times of a frequent job


def why_stuck(job: Job, anchor: float, run: RunUnderWay | None, now: float) -> str:
    """What to tell the user, or nothing while the run may be in order.

    It has to outlast two of the job's times, and twice the longest of the job's last good runs.
    """
    if not (run and job.timetable):
        return ""
    first = job.timetable.after(run.started_at, anchor)
    second = first and job.timetable.after(first, anchor)
    # Claude is ended when it stalls, and times that count from a run's end promise no length.
    is_left_alone = job.type is JobType.CLAUDE or job.from_end or job.every == 0
    allowed = max(2 * run.usual_duration, job.stall_timeout if is_left_alone else SHORTEST_HANG)
    if not second or now < max(second, run.started_at + allowed):
        return ""
    return (
        f"its run has been going for {format_duration(now - run.started_at)}, and no other "
        f"can start; `claude-cron stop {shlex.quote(job.name)}` ends it"
    )
