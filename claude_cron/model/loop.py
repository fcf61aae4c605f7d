"""A loop as the user typed it, and its record while it runs and after it has ended."""

import os
import re
from collections.abc import Callable, Collection
from typing import Any, NamedTuple
from zlib import adler32, crc32

from claude_cron.model.job import OPTIONS, Job
from claude_cron.model.options import Expand, Mode
from claude_cron.model.parsers import PERIOD
from claude_cron.model.run import pid_of

LOOP_HAS_ENDED = "the loop ended before it could do this run"


class LoopSpec(NamedTuple):
    """The command line of `restart`, `clear`, `compact` or `run`."""

    command: str
    workdir: str
    prompt: str
    options: dict[str, Any]  # by field name, as typed: text, a list of texts, or True for a flag
    prompt_file: str = ""  # an absolute path, if the prompt is read there for each run
    claude_args: tuple[str, ...] = ()
    is_redacted: bool = False  # a secret has been taken out of it

    @property
    def id(self) -> str:
        """Two loops are the same if they share a folder, and a name or else a mode and prompt."""
        what = self.options.get("name") or [self.command, self.prompt_file or self.prompt]
        identity = ascii([os.path.realpath(self.workdir), what]).encode()
        return f"{crc32(identity):08x}{adler32(identity):08x}"  # hashlib would cost 4 MB

    def job(self) -> Job:
        values = {key: _parsed(key, typed) for key, typed in self.options.items()}
        gist = "-".join(re.findall(r"\w+", self.prompt[:200].lower())[:4])[:32]
        values.setdefault("name", f"{self.command}:{gist}")
        if self.command != "run":
            values["mode"] = Mode(self.command)
        return Job(
            prompt=self.prompt,
            workdir=self.workdir,
            claude_args=self.claude_args,
            loop_id=self.id,
            attended=True,
            catch_up=float("inf"),
            **self.implied_fields(),
            **values,
        )

    def redacted(self, redact: Callable[[str], str]) -> LoopSpec:
        """The spec as it may be stored."""
        safe = self._replace(
            prompt=redact(self.prompt),
            options={key: _redacted(typed, redact) for key, typed in self.options.items()},
            claude_args=tuple(map(redact, self.claude_args)),
        )
        return safe._replace(is_redacted=safe != self)

    def implied_fields(self) -> dict[str, Any]:
        """What a job file has to say in order to behave as a loop does without being told."""
        expand = Expand.VARIABLES if "when_changed" in self.options else Expand.NONE
        timing = {"run_at_once": True, "queue": True} if "every" in self.options else {}
        return {**timing, "expand": expand, "ask_summary": False}


class LoopRecord(NamedTuple):
    owner: str  # the lease of its process
    key: str
    name: str
    workdir: str
    interval: str | None  # as typed; None for `run`
    started_at: float
    next_at: float | None = None
    waits_for: str = ""  # why its next run is held
    is_paused: bool = False
    stops_after_run: bool = False
    is_over: bool = False

    @property
    def pid(self) -> int:
        return pid_of(self.owner)

    @property
    def every(self) -> float | None:
        return None if self.interval is None else PERIOD.parse(self.interval)


def nearest_folder(folders: Collection[str], current: str) -> str | None:
    """Of these folders, the current one or else the closest above it."""
    inside = os.path.join(os.path.realpath(current), "")
    above = [
        each for each in folders if inside.startswith(os.path.join(os.path.realpath(each), ""))
    ]
    return max(above, key=len, default=None)


def _redacted(typed: Any, redact: Callable[[str], str]) -> Any:
    if isinstance(typed, list):
        return list(map(redact, typed))
    return typed if typed is True else redact(typed)


def _parsed(key: str, typed: Any) -> Any:
    parser = OPTIONS[key].parser
    if isinstance(typed, list):
        return sum(map(parser.parse, typed), ())
    return typed if typed is True else parser.parse(typed)
