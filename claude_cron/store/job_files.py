"""The job files: each `*.md` in the base directory."""

import os
import re
import time
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

from claude_cron.model import front_matter
from claude_cron.model.errors import UserError
from claude_cron.model.job import Job
from claude_cron.model.job_file import Problem, Reading, field_name, read_job
from claude_cron.model.text import MAX_FILE_BYTES, decode
from claude_cron.store.base import ALL_PAUSED, create_base
from claude_cron.system.files import private_folder, write_atomically

_PAUSE_NOTE = b"`claude-cron unpause --all` removes this file.\n"
_DOCUMENTS = "readme", "claude", "agents", "changelog", "license", "notes", "todo"


class JobFile(NamedTuple):
    name: str
    path: Path
    reading: Reading
    digest: int = 0

    @property
    def job(self) -> Job | None:
        return self.reading.job

    @property
    def parents(self) -> tuple[str, ...]:
        return self.job.parents if self.job else ()

    @property
    def errors(self) -> list[str]:
        return [f"{self.path}:{line}: {message}" for line, message in self.reading.errors]

    @property
    def warnings(self) -> list[str]:
        return [f"{self.path}:{line}: warning: {text}" for line, text in self.reading.warnings]

    def valid(self) -> Job:
        if self.job is None:
            raise UserError("\n".join(self.errors))
        return self.job


class JobFiles:
    def __init__(self, base: Path) -> None:
        self.base = base

    def names(self) -> list[str]:
        """The names of the files that may be jobs."""
        entries = os.listdir(self.base) if self.base.is_dir() else []
        return sorted(name[:-3] for name in entries if name.endswith(".md") and name[0] != ".")

    def stamps(self) -> dict[str, tuple[int, ...]]:
        """For each name, something that changes when its file does."""
        return {name: _stamp(f"{self.base}/{name}.md") for name in self.names()}

    def written_at(self, name: str) -> float:
        return next(iter(_stamp(f"{self.base}/{name}.md")), time.time_ns()) / 1e9

    def written(self, name: str) -> dict[str, Any]:
        """The fields as they stand in the file."""
        entries = front_matter.read(_text(self.path(name))).entries
        return {field_name(entry.key): entry.value for entry in entries}

    def __iter__(self) -> Iterator[JobFile]:
        return filter(None, map(self.read, self.names()))

    def path(self, name: str) -> Path:
        if not name or name[0] == "." or re.search(r"[/\x00-\x1f]", name) or len(name) > 200:
            raise UserError(f"{name[:60]!r} cannot name a job; use letters, digits and dashes")
        return self.base / f"{name.removesuffix('.md')}.md"

    def read(self, name: str) -> JobFile | None:
        """None if there is no such file, or it is a document that lies among the jobs."""
        path = self.base / f"{name}.md"
        try:
            if not os.path.lexists(path) or path.is_dir():
                return None
            if (storable := name.encode(errors="replace").decode()) != name:
                name = storable
                raise ValueError("has a name that is not UTF-8; rename it")
            text = _text(path)
        except (OSError, ValueError) as error:
            cause = f"cannot be read ({error.strerror})" if isinstance(error, OSError) else error
            return JobFile(name, path, Reading(None, [Problem(1, f"the file {cause}")], [], {}))
        if name.lower() in _DOCUMENTS and not front_matter.has_header(text):
            return None
        reading = read_job(name, text)
        if job := reading.job:
            job.workdir = os.path.join(os.path.expanduser("~"), os.path.expanduser(job.workdir))
            job.workdir = os.path.normpath(job.workdir)
            if os.sep in job.claude:
                job.claude = os.path.join(job.workdir, os.path.expanduser(job.claude))
        return JobFile(name, path, reading, crc32(text.encode()))

    def get(self, name: str) -> JobFile:
        if file := self.read(self.path(name).stem):
            return file
        from difflib import get_close_matches

        near = get_close_matches(name, self.names(), 1)
        hint = f"did you mean {near[0]}?" if near else "`claude-cron status` lists them"
        raise UserError(f"there is no job {name} in {self.base}; {hint}")

    def create(self, name: str, fields: Mapping[str, Any], body: str) -> JobFile:
        """Write a new job, if it is valid. Nothing is ever overwritten."""
        path, content = self.path(name), front_matter.write(fields, body)
        self.preview(name, content)
        create_base(self.base)
        try:
            write_atomically(path, content.encode(), replace=False)
        except FileExistsError:
            raise UserError(f"{path} exists already; choose another name") from None
        return self.get(name)

    def update(self, name: str, changes: Mapping[str, Any], body: str | None = None) -> JobFile:
        """Set fields (None removes one), and keep the rest of the file as the user wrote it."""
        path, text = self.get(name).path.resolve(), self.edited(name, changes, body)
        self.preview(name, text)
        if b"\r\n" in (before := path.read_bytes()):
            text = text.replace("\n", "\r\n")
        mark = BOM_UTF8 if before.startswith(BOM_UTF8) else b""
        write_atomically(path, mark + text.encode(), path.stat().st_mode & 0o777)
        return self.get(name)

    def edited(self, name: str, changes: Mapping[str, Any], body: str | None = None) -> str:
        file = self.get(name)
        try:
            text = _text(file.path)
            for key, value in changes.items():
                entries = front_matter.read(text).entries
                old = next((entry for entry in entries if field_name(entry.key) == key), None)
                text = front_matter.edit(text, key, value, old)
            if body is not None:
                text = text.removesuffix(front_matter.read(text).body) + f"{body.strip()}\n"
        except OSError, ValueError:
            raise UserError("\n".join(file.errors)) from None
        return text

    def remove(self, name: str) -> Path:
        """Returns where the file is kept, in case that was a mistake."""
        file = self.get(name)
        folder = private_folder(self.base / "removed")
        return file.path.rename(folder / f"{file.name}.{time.time_ns() // 10**6}.md")

    @property
    def all_paused(self) -> bool:
        return (self.base / ALL_PAUSED).exists()

    def pause_all(self) -> None:
        if not self.all_paused:
            write_atomically(create_base(self.base) / ALL_PAUSED, _PAUSE_NOTE)

    def unpause_all(self) -> None:
        if not self.all_paused:
            return
        path = self.base / ALL_PAUSED
        if not path.is_file() or path.read_bytes() not in (b"", _PAUSE_NOTE):
            raise UserError(f"{path} pauses all jobs, but is not ours to delete; move it away")
        path.unlink()

    def preview(self, name: str, text: str) -> Job:
        """The job that a file with this text would be."""
        try:
            reading = read_job(name, decode(text.encode()))
        except ValueError as error:
            raise UserError(f"{name}: the file {error}") from None
        if reading.job is None:
            raise UserError(f"{name}: {'; '.join(message for _, message in reading.errors)}")
        return reading.job


def _text(path: Path) -> str:
    with open(os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0)), "rb") as file:
        size = min(os.fstat(file.fileno()).st_size, MAX_FILE_BYTES)
        return decode(file.read(size + 1) or b"")


def _stamp(path: str) -> tuple[int, ...]:
    with suppress(OSError):
        status = os.stat(path)
        return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
    return ()
