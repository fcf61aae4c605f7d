"""The secrets that a job declares, from the base directory's `.env`. No error quotes a value."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from claude_cron.model.errors import UserError
from claude_cron.model.text import MAX_FILE_BYTES, decode

_MIN_UNDECLARED_LENGTH = 12  # so that DEBUG=1 garbles nothing
_KEY_VARIABLE = re.compile(
    r"ANTHROPIC_\w*(KEY|TOKEN)|CLAUDE_CODE_\w*TOKEN|AWS_BEARER_TOKEN_BEDROCK"
)
_COLON_FORM = re.compile(r"^(\s*(?:export\s+)?[\w.]+)\s*:")
_SINGLE_QUOTED = re.compile(r"[^=]*=\s*'((?:\\'|[^'])*)'")
_REFERENCE = re.compile(r"\\\$|\$\{([A-Z0-9_]+)\}|\$([A-Z0-9_]+)")


def read_secrets(base: Path, names: Sequence[str]) -> dict[str, str]:
    if not names:
        return {}
    path = base / ".env"
    try:
        if path.stat().st_mode & 0o077:
            raise UserError(f"others can read {path}; run `chmod 600 {path}`")
        values = _read(path, strict=True)
    except OSError as error:
        problem = f"cannot read {path} ({error.strerror})"
        raise UserError(f"{problem}; it has to hold {', '.join(names)}") from None
    except ValueError as error:
        raise UserError(f"{path} {error}") from None
    if missing := [name for name in names if name not in values]:
        raise UserError(f"{path} lacks {', '.join(missing)}; add a line NAME=value for each")
    return {name: values[name] for name in names}


def sensitive_values(base: Path, env: Mapping[str, str]) -> set[str]:
    """What to redact though no job declares it: all of `.env`, and Anthropic's keys.

    Errors in the file are ignored here; the jobs that need it report them.
    """
    values = {
        value
        for name, value in env.items()
        if _KEY_VARIABLE.fullmatch(name) or value.startswith("sk-ant-")
    }
    with suppress(OSError, ValueError):
        values.update(_read(base / ".env", strict=False).values())
    return {value for value in values if len(value) >= _MIN_UNDECLARED_LENGTH}


def _read(path: Path, strict: bool) -> dict[str, str]:
    with path.open("rb") as file:
        text = decode(file.read(MAX_FILE_BYTES + 1))
    values: dict[str, str] = {}

    def expand(match: re.Match[str]) -> str:
        """A name that is not set above stays as it is: it is more likely part of a password."""
        return "$" if match[0] == "\\$" else values.get(match[1] or match[2], match[0])

    for key, value, source in _bindings(text, strict):
        literal = _SINGLE_QUOTED.match(source)
        values[key] = literal[1] if literal else _REFERENCE.sub(expand, value)
        if len(values[key]) > MAX_FILE_BYTES:
            raise ValueError(f"makes {key} over 1 MB long; check what it refers to")
    return values


def _bindings(text: str, strict: bool, lines_before: int = 0) -> Iterator[tuple[str, str, str]]:
    from dotenv.parser import parse_stream

    for key, value, (source, line), error in parse_stream(io.StringIO(text)):
        if _COLON_FORM.match(source):
            yield from _bindings(_COLON_FORM.sub(r"\1=", source), strict, lines_before + line - 1)
        elif strict and (error or (key and (value is None or "\0" in value))):
            line += lines_before + source[: len(source) - len(source.lstrip())].count("\n")
            raise ValueError(f"cannot be read at line {line}; write NAME=value, and close quotes")
        elif key:
            yield key, value or "", source
