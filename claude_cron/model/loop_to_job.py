"""The fields of a job file that behaves as a loop does."""

from datetime import datetime
from typing import Any

from claude_cron.model.loop import LoopSpec
from claude_cron.model.options import Mode
from claude_cron.model.times import parse_clock, parse_moment
from claude_cron.model.window import Window


def job_fields(spec: LoopSpec, started_at: float, now: float) -> tuple[dict[str, Any], list[str]]:
    """The fields, and a note on each option that could not simply be copied."""
    fields = {"workdir": spec.workdir, **spec.options, **spec.implied_fields()}
    fields.pop("name", None)
    if spec.command != Mode.RESTART:
        fields["mode"] = spec.command
    if spec.claude_args:
        fields["claude_args"] = list(spec.claude_args)
    if not (until := fields.get("until")):
        return fields, []
    if parse_clock(until):
        del fields["until"]
        fields["window"] = str(_window(spec, started_at, parse_moment(until, started_at)))
        return fields, [f"--until {until} has become the daily `window` {fields['window']}"]
    if parse_moment(until, now) <= now:
        del fields["until"]
        return fields, [f"--until {until} has passed, and is left out"]
    return fields, []


def _window(spec: LoopSpec, started_at: float, until: float) -> Window:
    """The hours from the loop's start until its end, within its own window if it has one."""
    opens = datetime.fromtimestamp(started_at).time().replace(second=0, microsecond=0)
    closes = datetime.fromtimestamp(until).time()
    if "window" in spec.options:
        own = Window.parse(spec.options["window"])
        opens_at = own.next_open(started_at, None)
        closes_at = parse_moment(own.closes.isoformat(), opens_at)
        return Window(own.opens, closes) if opens_at < until < closes_at else own
    if opens == closes.replace(second=0):  # a whole day, which a window cannot be
        opens = datetime.fromtimestamp(started_at + 60).time().replace(second=0, microsecond=0)
    return Window(opens, closes)
