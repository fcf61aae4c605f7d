"""Matching paths against the globs in a job's `watch`."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

_LEFT_OUT = ".git", "node_modules", ".claude/worktrees"
_WILDCARD = re.compile(r"(?<!\\)[*?\[{]")
_TOKEN = re.compile(r"\\.|\*\*/|\*\*$|\[[^\]/]+\]|\{[^{}]*\}|.", re.DOTALL)
_MEANINGS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class Glob(NamedTuple):
    root: str  # the path before the first wildcard
    deep: bool  # whether it reaches below the root's own entries
    pattern: re.Pattern[str]


class Globs:
    def __init__(self, globs: Sequence[str], workdir: str) -> None:
        self.wanted = [_compile(glob, workdir) for glob in globs if glob[0] != "!"]
        self._unwanted = [_compile(glob[1:], workdir, True) for glob in globs if glob[0] == "!"]

    def __contains__(self, path: str) -> bool:
        return any(glob.pattern.fullmatch(path) for glob in self.wanted) and not any(
            glob.pattern.fullmatch(path) for glob in self._unwanted
        )


def has_wildcard(text: str) -> bool:
    return bool(_WILDCARD.search(text))


def _compile(glob: str, workdir: str, with_contents: bool = False) -> Glob:
    wildcard = _WILDCARD.search(glob)
    cut = glob.rfind("/", 0, wildcard.start()) + 1 if wildcard else len(glob)
    fixed, rest = re.sub(r"\\(.)", r"\1", glob[:cut]), glob[cut:].rstrip("/")
    root = os.path.realpath(os.path.join(workdir, os.path.expanduser(fixed)))
    hidden = "".join(f"(?!(?:.*)/{re.escape(n)}(?:/|$))" for n in _LEFT_OUT if n not in rest)
    below = f"/{translate(rest)}" if rest else ""
    if with_contents or not rest:
        below += "(?:/.*)?"
    pattern = re.compile(re.escape(root.rstrip("/")) + hidden + below, re.DOTALL)
    return Glob(root, not rest or "/" in rest or "**" in rest, pattern)


def translate(glob: str) -> str:
    return "".join(map(_translate_token, _TOKEN.findall(glob)))


def _translate_token(token: str) -> str:
    if token in _MEANINGS:
        return _MEANINGS[token]
    if len(token) == 1 or token[0] == "\\":
        return re.escape(token[-1])
    if token[0] == "{":
        return f"(?:{'|'.join(map(translate, token[1:-1].split(',')))})"
    opening, members = ("[^/", token[2:-1]) if token[1] in "!^" else ("[", token[1:-1])
    return opening + "-".join(map(re.escape, members.split("-"))) + "]"
