"""What a loop needs from whatever does the work."""

from abc import ABC, abstractmethod

from claude_cron.core.outcome import Verdict
from claude_cron.core.record import Run


class Driver(ABC):
    not_before = 0.0  # until then, it expects to take up interrupted work by itself

    @abstractmethod
    def start(self, prompt: str) -> Verdict:
        """Do the work of one run."""

    @abstractmethod
    def idle(self, timeout: float) -> bool:
        """Pass time between two runs. True if the next has to start now."""

    @abstractmethod
    def end_run(self, run: Run, verdict: Verdict) -> None:
        """Enter what the run has used in its record."""

    @property
    def pid(self) -> int | None:
        """The process that lives on between runs."""
        return None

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

    def hold(self) -> None:  # noqa: B027
        """Send nothing until the next run."""

    def hang_up(self) -> None:  # noqa: B027
        """End the process that lives on."""

    def close(self) -> None:  # noqa: B027
        """There will be no more runs."""
