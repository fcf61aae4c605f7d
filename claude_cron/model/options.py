"""How a job's option is declared, and the words that some options take."""

from dataclasses import field
from enum import Flag, StrEnum, auto
from typing import Any, NamedTuple

from claude_cron.model.parsers import Parser

PERMISSION_MODES = (
    *("default", "manual", "acceptEdits", "plan", "auto", "dontAsk"),
    "bypassPermissions",
)


class JobType(StrEnum):
    CLAUDE = auto()
    SHELL = auto()


class Mode(StrEnum):
    """What happens to Claude's context between two runs."""

    RESTART = auto()
    CLEAR = auto()
    COMPACT = auto()


class DriverName(StrEnum):
    TUI = auto()
    PRINT = auto()


class Expand(StrEnum):
    """Which placeholders in a prompt are filled in."""

    ALL = auto()
    VARIABLES = auto()
    NONE = auto()


class Backoff(StrEnum):
    EXPONENTIAL = auto()
    LINEAR = auto()


class Scope(Flag):
    """Where an option can be given: as a flag of which commands, and whether in a job file."""

    RUN = auto()
    RESTART = auto()
    RESET = auto()  # `clear` and `compact`
    FILE = auto()
    COMMANDS = RUN | RESTART | RESET
    REPEATED = RESTART | RESET | FILE
    ANYWHERE = COMMANDS | FILE


class Option(NamedTuple):
    parser: Parser
    help: str
    scope: Scope


def option(default: Any, parser: Parser, help: str, scope: Scope = Scope.ANYWHERE) -> Any:
    """A field of the Job dataclass that the user can set."""
    metadata = {"option": Option(parser, help, scope)}
    if isinstance(default, dict):
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


def file_field(default: Any, parser: Parser, help: str) -> Any:
    """An option that only a job file can set."""
    return option(default, parser, help, Scope.FILE)


def flag_name(key: str) -> str:
    return f"--{key.replace('_', '-')}"
