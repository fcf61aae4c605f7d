"""Which programs and scripts a line of shell runs, as far as reading it can tell."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile, pairwise

# What may stand before the program: a variable, a wrapper with its options, or a keyword.
_PREFIX = re.compile(
    r"\w+=.*|-.*|[\d.]+[smh]?|[!{]|env|exec|command|time|timeout|nice|nohup|xvfb-run|if|then|else|do"
    r"|uv|poetry|pdm|pipenv|hatch|bundle|run",
    re.DOTALL,
)
_PUNCTUATION, _REDIRECTION = "();|&<>\n", re.compile(r"&?[<>]+&?")
_INTERPRETER = re.compile(r"(ba|da|z|k)?sh|source|\.|python[\d.]*|node|bun|tsx|ruby|perl|php")


def simple_commands(line: str) -> Iterator[list[str]]:
    """The words of each command, less its redirections. A subshell's brackets come alone."""
    lexer = shlex.shlex(line.replace("\\\n", ""), posix=True, punctuation_chars=_PUNCTUATION)
    lexer.whitespace, lexer.whitespace_split = " \t\r", True
    words, command = [], []
    with suppress(ValueError):  # the shell will complain of an open quote
        words = list(lexer)
    for before, word in pairwise(["", *words, ";"]):
        if not word or word.strip(_PUNCTUATION):
            command += [] if _REDIRECTION.fullmatch(before) else [word]
        elif not _REDIRECTION.fullmatch(word):
            yield from _unwrapped(command)
            yield from ([bracket] for bracket in word if bracket in "()")
            command = []


def scripts_run_by(line: str) -> list[str]:
    """Their paths, from the folder in which the line starts."""
    folder, outer_folders, found = "", [], []
    for command in simple_commands(line):
        program, *arguments = list(dropwhile(_PREFIX.fullmatch, command)) or [""]
        if program == "(":
            outer_folders.append(folder)
        elif program == ")" and outer_folders:
            folder = outer_folders.pop()
        elif program == "cd" and arguments:
            folder = os.path.join(folder, arguments[0])
        elif _INTERPRETER.fullmatch(os.path.basename(program)):
            if script := _script_among(arguments):
                found.append(os.path.join(folder, script))
        elif "/" in program:
            found.append(os.path.join(folder, program))
    return [os.path.normpath(path) for path in found if not re.search(r"[$`*?<>~]", path)]


def _unwrapped(command: list[str]) -> Iterator[list[str]]:
    """The command itself, or those that it gives to `sh -c`."""
    if len(command) > 2 and command[0].endswith("sh") and re.fullmatch(r"-\w*c", command[1]):
        yield from simple_commands(f"({command[2]}\n)")
    elif command:
        yield command


def _script_among(arguments: list[str]) -> str | None:
    for before, word in zip(["", *arguments], arguments, strict=False):
        if word in ("-c", "-m", "--eval"):
            return None
        if not word.startswith("-") and not re.fullmatch(r"-\w*[oWX]", before):
            return word
    return None
