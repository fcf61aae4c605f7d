"""The events that policy.py is told of, and the actions that it answers with."""

from enum import Enum, auto
from typing import NamedTuple

from claude_cron.model.limits import Hold, LimitReadings
from claude_cron.model.outcome import Cause, Verdict
from claude_cron.model.run import Run
from claude_cron.model.state import Halt, JobState


class Activity(Enum):
    """What a job is doing when a time comes."""

    IDLE = auto()
    RUNNING = auto()
    LOOPING = auto()  # its run is following a /loop, and ends when the next run is queued


class Loaded(NamedTuple):
    """The daemon has read the job's file for the first time or after a change, or a loop starts."""

    digest: int = 0


class RunUnderWay(NamedTuple):
    started_at: float
    usual_duration: float  # the longest of its job's last good runs


class Tick(NamedTuple):
    """Time has passed."""

    activity: Activity = Activity.IDLE
    paused: str = ""  # why the user wants no runs just now
    assigned: int | None = None  # the id of a queued run that a worker is about to claim
    under_way: RunUnderWay | None = None
    # A loop gets no ticks while it works or is held, so the times up to here were not missed.
    excused_until: float = 0


class ClockSetBack(NamedTuple):
    """The clock was ahead, so what was noted by it lies in the future."""


class HistoryLost(NamedTuple):
    """The job has just been loaded into a history that lacks its earlier runs."""

    halt: Halt | None = None  # that it had before, if the daemon knows of one


class Triggered(NamedTuple):
    """A file, a hook or another job asks for this run. Without an action, it may be queued."""

    run: Run


class Dispatch(NamedTuple):
    """There are queued runs. Which of them may start?"""

    readings: LimitReadings
    paused: str = ""


class Claimed(NamedTuple):
    """A worker has taken this run from the queue."""

    run: Run


class Progress(NamedTuple):
    """How a run's work has gone. It is one part, or with a /loop one for each fire."""

    has_changed: bool = False
    has_passed: bool = False
    idle: int = 0  # the last parts in a row that have passed, and changed nothing
    failures: int | None = None  # the last in a row that count; None leaves that to the outcome
    is_list_done: bool = False


class RunEnded(NamedTuple):
    run: Run
    verdict: Verdict
    hold: Hold | None = None  # one that already applies to the job
    lost_inner_loop: bool = False  # its /loop has to be started again
    progress: Progress = Progress()


class GoalMet(NamedTuple):
    """The `stop_when` command has succeeded."""

    unstarted: Run | None = None  # the first run, if it was checked before that


class WorkerFreed(NamedTuple):
    """All that belongs to a run is over, `stop_when` included."""


class Unpaused(NamedTuple):
    """The user has ended a pause, or a halt."""


class Interrupted(NamedTuple):
    """Something other than its own limits ends a loop."""

    halt: Halt


JobEvent = (
    Loaded
    | Tick
    | ClockSetBack
    | HistoryLost
    | Triggered
    | Dispatch
    | Claimed
    | RunEnded
    | GoalMet
    | WorkerFreed
    | Unpaused
    | Interrupted
)


class StartDelay(NamedTuple):
    """Why a job may not start a run just now, and until when."""

    until: float
    label: str  # a word or two, for the countdown; a back-off has none
    reason: str
    cause: Cause = Cause.HELD


class Enqueue(NamedTuple):
    run: Run
    replaces: Run | None = None


class Skip(NamedTuple):
    """Record that the run will not happen. It may be a queued one, or a time that has passed."""

    run: Run
    cause: Cause
    reason: str


class Discard(NamedTuple):
    """Take the run off the queue, and keep no record of it."""

    run: Run


class Wait(NamedTuple):
    run: Run
    until: float
    delay: StartDelay | None  # None if the run's own time has not come


class Start(NamedTuple):
    run: Run


class CheckGoal(NamedTuple):
    """Run the `stop_when` command."""


class SetHold(NamedTuple):
    hold: Hold


class LiftHold(NamedTuple):
    """A run on this model has got through, so the holds from before it began are void."""

    older_than: float
    model: str


class Announce(NamedTuple):
    """Store why the job runs no more, and notify its targets."""

    halt: Halt


Action = Enqueue | Skip | Discard | Wait | Start | CheckGoal | SetHold | LiftHold | Announce


class Decision(NamedTuple):
    state: JobState
    actions: list[Action]

    @property
    def announced(self) -> Halt | None:
        """The halt that begins with this decision."""
        return next((each.halt for each in self.actions if isinstance(each, Announce)), None)

    @property
    def missed(self) -> int:
        """How many due times it records as having passed unseen."""
        skips = (each for each in self.actions if isinstance(each, Skip))
        return sum(skip.run.repeats for skip in skips if skip.cause is Cause.DOWNTIME)

    def has(self, kind: type[Action]) -> bool:
        return any(isinstance(action, kind) for action in self.actions)
