"""JSON files that people and other programs also write. Unknown content is preserved."""

import json
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from claude_cron.model.errors import UserError
from claude_cron.system.files import write_atomically

Json = dict[str, Any]


def replace(path: Path, content: bytes, like: Path | None = None) -> None:
    """Write atomically, through any symlink, with the permissions of `like` or the old file."""
    like = like or path
    mode = stat.S_IMODE(like.stat().st_mode) if like.exists() else 0o600
    write_atomically(path.resolve(), content, mode)


def encode(document: Json) -> bytes:
    # Half a surrogate pair has no UTF-8, and its backslash form is the JSON escape it came as.
    text = json.dumps(document, indent=2, ensure_ascii=False)
    return f"{text}\n".encode(errors="backslashreplace")


def text_of(raw: Any, key: str) -> str:
    value = raw.get(key) if isinstance(raw, dict) else None
    return value if isinstance(value, str) else ""


def local_time(value: Any) -> datetime | None:
    """The local time that epoch milliseconds or an ISO string stand for."""
    with suppress(TypeError, ValueError, OverflowError, OSError):
        is_text = isinstance(value, str)
        seconds = datetime.fromisoformat(value).timestamp() if is_text else value / 1000
        return datetime.fromtimestamp(seconds)
    return None


class ListFile(NamedTuple):
    """A file of the form `{key: [...]}`."""

    path: Path
    key: str

    def parse(self, content: bytes) -> Json:
        try:
            document = json.loads(content, object_pairs_hook=_without_repeats)
        except (ValueError, RecursionError) as error:
            raise self._damaged(f"is not valid JSON ({error})") from None
        if not isinstance(document, dict) or not isinstance(document.get(self.key), list):
            raise self._damaged(f'is not of the form {{"{self.key}": [...]}}')
        return document

    def items(self) -> list[Any]:
        return list(self._load()[self.key])

    def objects(self) -> list[Json]:
        return [item for item in self.items() if isinstance(item, dict)]

    @contextmanager
    def editing(self) -> Iterator[list[Any]]:
        document = self._load()
        yield document[self.key]
        replace(self.path, encode(document))

    def _load(self) -> Json:
        content = self.path.read_bytes() if self.path.exists() else b""
        return {self.key: []} if content.strip() in (b"", b"{}") else self.parse(content)

    def _damaged(self, problem: str) -> UserError:
        return UserError(f"{self.path} {problem}. It was left as it is; repair it and try again")


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    """Refuse a repeated key: writing the file again would lose all but one of its values."""
    if len(result := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f'the key "{key}" is repeated')
    return result
