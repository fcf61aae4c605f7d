"""What a notification says, whichever kind of target it goes to."""

import json
from typing import Any, NamedTuple

from claude_cron.model.outcome import Cause, Outcome
from claude_cron.model.run import Run
from claude_cron.model.state import Ending
from claude_cron.model.target import NotifyEvent
from claude_cron.model.text import one_line, printable


class Message(NamedTuple):
    event: NotifyEvent
    title: str
    body: str
    fields: dict[str, Any]
    run: Run  # gives a `file` or `run` target its folder and variables

    @property
    def json_line(self) -> bytes:
        return json.dumps(self.fields | {"event": self.event}).encode() + b"\n"

    def shortened(self, length: int) -> Message:
        """With that many characters from the start of its body, and where to find the rest."""
        reason = self.run.reason
        if length < len(reason) and self.body.startswith(reason):  # a script's error is at its end
            kept = f"{reason[: length // 2]}…{reason[-length // 2 :]}"
        else:
            kept = f"{self.body[:length].rstrip()}…"
        command = f"logs {self.run.id}" if self.run.id else "status"
        return self._replace(body=f"{kept}\n[shortened; see claude-cron {command}]")


def about_run(run: Run, event: NotifyEvent, is_reminder: bool = False) -> Message:
    title = f"{run.job}: {'recovered' if event is NotifyEvent.RECOVERY else run.outcome}"
    fields = run.as_json()
    if is_reminder:
        title, fields = f"{title} (reminder)", fields | {"reminder": True}
    warnings = "\n".join(f"Warning: {warning}" for warning in run.warnings)
    if event in (NotifyEvent.RESULT, NotifyEvent.RECOVERY):
        no_gain = run.reason if run.cause is Cause.NO_GAIN else ""
        parts = [warnings, no_gain, run.changes_in_words, run.answer or run.summary or run.reason]
    else:
        parts = [run.reason, run.halt_message, warnings, run.changes_in_words, run.answer]
    body = printable("\n\n".join(filter(None, parts)))
    return Message(event, one_line(title), body, fields, run)


def about_ending(ending: Ending) -> Message:
    title = one_line(f"{ending.job}: {'ended' if ending.is_of_loop else 'paused'}")
    stand_in = Run(
        job=ending.job,
        job_key=ending.job_key,
        workdir=ending.workdir,
        owner=ending.owner,
        started_at=ending.at,
        outcome=Outcome.STOPPED,
    )
    return Message(NotifyEvent.ENDED, title, printable(ending.sentence), ending.as_json(), stand_in)
