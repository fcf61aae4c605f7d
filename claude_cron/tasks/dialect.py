"""Where claudecron reads the same text in another way: cron lines, templates, model names."""

import re

_RANGES = (0, 59), (0, 59), (0, 23), (1, 31), (1, 12), (0, 6)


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


def our_model(model: str) -> str:
    """`claude-sonnet-4.5` is `claude-sonnet-4-5`."""
    return re.sub(r"^(claude-[a-z]+-\d+)\.(\d+)$", r"\1-\2", model)
