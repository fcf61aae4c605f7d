"""Which programs and scripts a line of shell runs, as far as reading it can tell."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile, groupby

# What may stand before the program: a variable, a wrapper with its options, or a keyword.
_PREFIX = re.compile(
    r"\w+=.*|-.*|[\d.]+[smh]?|[!{]|env|exec|command|time|timeout|nice|nohup|xvfb-run|if|then|else|do"
    r"|uv|poetry|pdm|pipenv|hatch|bundle|run",
    re.DOTALL,
)
_INTERPRETER = re.compile(r"(ba|da|z|k)?sh|source|\.|python[\d.]*|node|bun|tsx|ruby|perl|php")


def simple_commands(line: str) -> Iterator[list[str]]:
    """The words of each command in the line, with those in a `sh -c`."""
    lexer = shlex.shlex(line.replace("\\\n", ""), posix=True, punctuation_chars="();|&\n")
    lexer.whitespace, lexer.whitespace_split = " \t\r", True
    words = []
    with suppress(ValueError):  # the shell will complain of an open quote
        words = list(lexer)
    for is_separator, group in groupby(words, lambda word: not word.strip("();|&\n")):
        command = list(group)
        if command[0].endswith("sh") and len(command) > 2 and re.fullmatch(r"-\w*c", command[1]):
            yield from simple_commands(command[2])
        elif not is_separator:
            yield command


def scripts_run_by(line: str) -> list[str]:
    """Their paths, from the folder in which the line starts."""
    folder, found = "", []
    for command in simple_commands(line):
        program, *arguments = list(dropwhile(_PREFIX.fullmatch, command)) or [""]
        if program == "cd" and arguments:
            folder = os.path.join(folder, arguments[0])
        elif _INTERPRETER.fullmatch(os.path.basename(program)):
            if script := _script_among(arguments):
                found.append(os.path.join(folder, script))
        elif "/" in program:
            found.append(os.path.join(folder, program))
    return [os.path.normpath(path) for path in found if not re.search(r"[$`*?<>~]", path)]


def _script_among(arguments: list[str]) -> str | None:
    for before, word in zip(["", *arguments], arguments, strict=False):
        if word in ("-c", "-m", "--eval"):
            return None
        if not word.startswith("-") and not re.fullmatch(r"-\w*[oWX]", before):
            return word
    return None
