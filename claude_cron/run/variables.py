"""`{{name}}` in a prompt or a file's path. What is filled in is never looked at again."""

import re
from collections.abc import Mapping
from datetime import datetime

from claude_cron.core.record import Run

PLACEHOLDER = r"\{\{\s*(?P<name>\w+)\s*\}\}"


def of_run(run: Run) -> dict[str, str]:
    started = datetime.fromtimestamp(run.started_at)
    return {"job": run.job, "date": f"{started:%Y-%m-%d}", "time": f"{started:%H:%M}", **run.event}


def as_environment(run: Run) -> dict[str, str]:
    return {name.upper(): value.replace("\0", "") for name, value in run.event.items()}


def fill(text: str, variables: Mapping[str, str]) -> str:
    return re.sub(PLACEHOLDER, lambda match: variables.get(match["name"], match[0]), text)
