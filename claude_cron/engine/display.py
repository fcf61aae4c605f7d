"""What the engine can show to a person. views/display.py has the displays that do."""

from typing import TYPE_CHECKING

from claude_cron.model.run import Run

if TYPE_CHECKING:  # the daemon has no terminal
    from claude_cron.system.mirror import Mirror


class Display:
    """This one shows nothing."""

    mirror: Mirror | None = None
    verbose = False

    def began(self, run: Run) -> None: ...
    def answer(self, text: str) -> None: ...
    def output(self, text: str, is_error: bool) -> None: ...
    def ended(self, run: Run) -> None: ...
    def note(self, text: str) -> None: ...
    def activity(self, text: str, deadline: float | None = None) -> None: ...
    def waiting(self, text: str, until: float) -> None: ...
    def close(self) -> None: ...

    def trace(self, text: str) -> None:
        if self.verbose:
            self.note(text)
