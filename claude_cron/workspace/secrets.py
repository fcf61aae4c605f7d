"""Finds the files and commits that must not go under a ref, because they hold a secret."""

import io
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from heapq import nsmallest
from pathlib import Path
from typing import IO

from claude_cron.workspace.git import Git
from claude_cron.workspace.status import is_within

SHORTEST_SECRET = 8
_SHORTEST_IN_ENV_FILE = 12  # so that SECRET_KEY=development bans no word
ENV_FILES = ".env", ".env.*"
_ENV_FILE = re.compile(r"(?:^|/)\.env(?:\.(?!.*(?:example|sample|template|dist|default))[^/]+)?$")
_SECRET_NAME = re.compile(r"key|token|secret|pass|credential", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"://[^/:@]*:[^/@]{8,}@")
_TOKEN = r"(?=[\w+/=.-]*\d)[\w+/=.-]{16,}"
_ASSIGNED_SECRET = re.compile(
    rf"""(?i)(?:{_SECRET_NAME.pattern})\w{{0,30}}["']?\s*[=:]\s*["']?({_TOKEN})"""
)
_CHUNK, _LARGEST_COPIED, _MOST_COPIED_READ = 1 << 20, 1 << 16, 100


class SecretFinder:
    def __init__(self, git: Git, values: Iterable[str], copied: Sequence[str]) -> None:
        """`copied` are the files that `.worktreeinclude` has brought."""
        self._git, self._copied = git, set(copied)
        self._values = {os.fsencode(value) for value in values if len(value) >= SHORTEST_SECRET}

    def why_private(self, path: str, tree: str) -> str | None:
        """Why the file may not be stored. What it already held in that tree does not count."""
        file = self._git.folder / path
        try:
            if not stat.S_ISREG(file.lstat().st_mode):
                return None
            with file.open("rb") as content:
                found = self._found_in(content)
        except FileNotFoundError, NotADirectoryError:
            return None
        except OSError as error:
            return f"cannot be read ({error.strerror})"
        return self._judge(path, found, tree)

    def is_in_commits(self, tips: Sequence[str], since: str) -> bool:
        objects = self._git("rev-list", "--objects", *tips, "--not", since).split("\n")
        with self._git.start("cat-file", "--batch") as process:
            assert process.stdin
            assert process.stdout
            for name, _, path in (line.partition(" ") for line in objects):
                if not re.fullmatch(r"[0-9a-f]{40,64}", name):
                    continue
                process.stdin.write(f"{name}\n".encode())
                process.stdin.flush()
                _, kind, size = process.stdout.readline().split()
                found = self._found_in(process.stdout, int(size) + 1)
                if (found or kind == b"blob") and self._judge(path, found, since):
                    return True
        return False

    def _judge(self, path: str, found: set[bytes], tree: str) -> str | None:
        is_env_file = is_within(path, self._copied) or _ENV_FILE.search(path)
        if not (found or is_env_file):
            return None
        earlier = self._git.attempt("cat-file", "blob", f"{tree}:{path}")
        if any(value not in earlier.stdout for value in found):
            return "holds a secret"
        return "is a file for secrets" if is_env_file and earlier.returncode else None

    def _found_in(self, content: IO[bytes], size: int = 1 << 62) -> set[bytes]:
        found: set[bytes] = set()
        overlap, window = max(map(len, self._values), default=1), b""
        while size and (chunk := content.read(min(_CHUNK, size))):
            size, window = size - len(chunk), window[-overlap:] + chunk
            found.update(value for value in self._values if value in window)
        return found


def secrets_in(folder: Path, paths: Iterable[str]) -> Iterator[str]:
    """The keys and passwords in the small files among these. Of very many, the topmost."""
    for path in nsmallest(_MOST_COPIED_READ, paths, key=lambda path: path.count("/")):
        with suppress(OSError):
            if (file := folder / path).is_file() and file.stat().st_size <= _LARGEST_COPIED:
                yield from _secrets_of(path, os.fsdecode(file.read_bytes()).strip())


def _secrets_of(path: str, text: str) -> Iterator[str]:
    if _ENV_FILE.search(path) or path.endswith((".env", ".envrc")):
        from dotenv.parser import parse_stream

        for key, value, *_ in parse_stream(io.StringIO(text)):
            is_secret = _SECRET_NAME.search(key or "") or _PASSWORD_IN_URL.search(value or "")
            if is_secret and value and len(value) >= _SHORTEST_IN_ENV_FILE:
                yield value
    elif re.fullmatch(_TOKEN, text) and _SECRET_NAME.search(os.path.basename(path)):
        yield text
    elif "PRIVATE KEY" in text:  # by its lines, which stay the same however it is quoted
        yield from re.findall(r"(?:^|\n|\\n)([A-Za-z0-9+/]{64,})", text)[1:4]
    else:
        yield from _ASSIGNED_SECRET.findall(text)
