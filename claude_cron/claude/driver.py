"""What a loop needs from whatever does the work."""

from abc import ABC, abstractmethod

from claude_cron.claude.host import Host
from claude_cron.claude.prompts import Prompt
from claude_cron.model.outcome import Verdict
from claude_cron.model.run import Run


class Driver(ABC):
    command: list[str]  # for a dry run to show

    def __init__(self, host: Host) -> None:
        self._host = host
        self.not_before = 0.0  # until then, it expects to take up interrupted work by itself

    @abstractmethod
    def start(self, prompt: Prompt, timeout: float) -> Verdict:
        """Do the work of one run."""

    def idle(self, timeout: float) -> bool:
        """Pass time between two runs. True if the next has to start now."""
        self._host.reactor.wait(self._host.should_wake, timeout)
        return False

    def end_run(self, run: Run, verdict: Verdict) -> None:  # noqa: B027
        """Enter what the run has used in its record."""

    @property
    def pid(self) -> int | None:
        """The process that lives on between runs."""
        return None

    @property
    def lives_on(self) -> bool:
        """Whether it holds anything that the next run needs."""
        return False

    @property
    def is_interrupted(self) -> bool:
        """Whether the next run takes up the work of the last."""
        return False

    @property
    def looping(self) -> bool:
        """Whether the prompt has started a loop of its own, which `watch` follows."""
        return False

    @property
    def lost_loop(self) -> bool:
        return False

    @property
    def mid_turn(self) -> bool:
        return True

    @property
    def cost(self) -> float:
        """Of the current run, so far."""
        return 0

    def watch(self, timeout: float) -> Verdict | None:
        """The verdict on that loop's next turn, if one starts in time."""
        return None

    def drop_interrupted(self) -> None:  # noqa: B027
        """The next run is about something else, so it does not take up the work of the last."""

    def end_loop(self) -> None:  # noqa: B027
        """End the loop that the prompt has started, for good."""

    def hold(self) -> None:  # noqa: B027
        """Send nothing until the next run."""

    def hang_up(self) -> None:  # noqa: B027
        """End the process that lives on."""

    def close(self) -> None:  # noqa: B027
        """There will be no more runs."""
