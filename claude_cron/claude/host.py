"""What a driver needs from the process that it runs in."""

from collections.abc import Mapping, Set
from pathlib import Path
from typing import NamedTuple, Protocol

from claude_cron.system.mirror import Mirror
from claude_cron.system.reactor import Reactor


class Log(Protocol):
    def note(self, text: str) -> None:
        """Tell the user something."""

    def warn(self, text: str) -> None:
        """Put a warning on the run's record, whatever its outcome."""

    def answer_for_person(self, text: str) -> None:
        """Show Claude's answer to the person at the terminal. It is no part of a run."""

    def trace(self, text: str) -> None:
        """Record a step, for `--verbose` and the run's log."""

    def usage(self, windows: dict[str, tuple[float, float]]) -> None:
        """Report how full each of the plan's windows is, in percent, and when it resets."""

    def activity(self, text: str, deadline: float | None = None) -> None:
        """Show what is going on now, and for how many more seconds."""


class TranscriptKeeper(Protocol):
    """Keeps our transcripts out of Claude Code's folder while they are not in use."""

    def claim(self, glob: str) -> None:
        """Note that the transcript at this glob is ours, in case we are killed."""

    def release(self, glob: str, path: Path | None, sent: Set[int]) -> None:
        """Put a claimed transcript away. `sent` has the fingerprints of our prompts in it."""

    def bring_back(self, path: Path) -> None:
        """Return a transcript that was put away to where Claude Code wrote it."""


class Host(NamedTuple):
    reactor: Reactor
    env: Mapping[str, str]  # the job's, without any run's variables or secrets
    log: Log
    mirror: Mirror | None
    scratch: Path  # a private folder
    transcripts: TranscriptKeeper
    counts_cost: bool  # a cap on all jobs needs to know what each run has cost
