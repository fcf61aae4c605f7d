"""Reads the file that `--prompt-file` names."""

import sys
from contextlib import nullcontext

from claude_cron.model import parsers
from claude_cron.model.errors import UserError
from claude_cron.model.text import MAX_FILE_BYTES, decode

STDIN = "-"


def read_prompt(path: str) -> str:
    try:
        with nullcontext(sys.stdin.buffer) if path == STDIN else open(path, "rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        return str(parsers.PROMPT.parse(decode(content)))
    except OSError as error:
        raise UserError(f"cannot read {path} ({error.strerror}); check --prompt-file") from None
    except ValueError as error:
        raise UserError(f"the prompt in {'stdin' if path == STDIN else path} {error}") from None
