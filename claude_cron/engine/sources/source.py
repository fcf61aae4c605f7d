"""What a worker needs from the source of its runs."""

from abc import ABC, abstractmethod

from claude_cron.engine.runner import Runner
from claude_cron.model.decisions import Decision, JobEvent
from claude_cron.model.run import Run
from claude_cron.model.state import JobState
from claude_cron.system.reactor import Stop


class RunSource(ABC):
    follows_inner_loop = False  # if not, a /loop ends with the first turn of its run

    @property
    @abstractmethod
    def state(self) -> JobState: ...

    @abstractmethod
    def tell(self, event: JobEvent) -> Decision:
        """Put the event to the policy, and carry out its decision."""

    @abstractmethod
    def next_run(self, runner: Runner) -> Run | None:
        """Wait until a run is to start. None if there will be no more."""

    @abstractmethod
    def interrupt(self, stop: Stop) -> None:
        """The process has been told to stop. This may be called twice."""

    def time_for_inner_loop(self) -> float:
        """For how many more seconds the current run may follow its /loop."""
        return 0

    def fire_begins(self) -> None:  # noqa: B027
        """That /loop has started a turn."""

    def should_wake(self) -> bool:
        """Whether the source has news, so that a wait for Claude has to end."""
        return False
