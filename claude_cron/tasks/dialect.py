"""Where claudecron reads the same text in another way: cron lines, templates, model names."""

import re
import shlex
from contextlib import suppress

from claude_cron.core.events import CLOCK_VARIABLES

_RANGES = (0, 59), (0, 59), (0, 23), (1, 31), (1, 12), (0, 6)
_VARIABLES = {name: f"RUN_{name.upper()}" for name in (*CLOCK_VARIABLES, "status")} | {
    name: name.upper()
    for name in ("task_id", "task_name", "task_type", "execution_id", "trigger_type")
}
_TEMPLATE = re.compile(r"\{\{(" + "|".join(_VARIABLES) + r")\}\}")
_PRIORITIES = {"low": "info", "medium": "notice", "high": "warning"}
_SHELL_PIECE = re.compile(rf"""\\.|"(?:\\.|[^"\\])*"|'[^']*'|{_TEMPLATE.pattern}""", re.DOTALL)


def our_cron(line: str) -> str:
    """There, a step keeps the values that it divides, and day and weekday must both match."""
    fields = line.split()
    if len(fields) not in (5, 6) or line.startswith(("@", "TZ=", "CRON_TZ=")):
        return line
    fields = [
        ",".join(_from_a_multiple(item, *limits) for item in field.split(","))
        for field, limits in zip(fields, _RANGES[-len(fields) :], strict=True)
    ]
    if not {fields[-3], fields[-1]} & {"*", "?"}:
        fields[-1] = "+" + fields[-1].removeprefix("+")
    return " ".join(fields)


def _from_a_multiple(item: str, lowest: int, highest: int) -> str:
    if not (stepped := re.fullmatch(r"(?:\*|(\d+)-(\d+))/([1-9]\d*)", item)):
        return item
    first, last, step = int(stepped[1] or lowest), int(stepped[2] or highest), int(stepped[3])
    return item if first % step == 0 else f"{first + -first % step}-{last}/{step}"


def our_script(command: str) -> str:
    """`{{date}}` becomes `${RUN_DATE}`, so that no value is ever read as code."""

    def translate(piece: re.Match[str]) -> str:
        form = "'\"${%s}\"'" if piece[0].startswith("'") else "${%s}"
        return _TEMPLATE.sub(lambda template: form % _VARIABLES[template[1]], piece[0])

    return _SHELL_PIECE.sub(translate, command)


def our_notice(message: str, urgency: str) -> str:
    """A line for a log, where claudecron wrote to its own standard error."""
    return our_script(
        f"logger -t claude-cron -p user.{_PRIORITIES[urgency]} -- {shlex.quote(message)}"
    )


def read_notice(command: str) -> dict[str, str] | None:
    """The arguments for which `our_notice` gives this command."""
    text = command
    for template, variable in _VARIABLES.items():
        text = text.replace(f"'\"${{{variable}}}\"'", f"{{{{{template}}}}}")
    with suppress(ValueError):
        for urgency in _PRIORITIES:
            if our_notice(message := shlex.split(text)[-1], urgency) == command:
                return {"message": message, "urgency": urgency}
    return None


def our_model(model: str) -> str:
    """`claude-sonnet-4.5` is `claude-sonnet-4-5`."""
    return re.sub(r"^(claude-[a-z]+-\d+)\.(\d+)$", r"\1-\2", model)
