"""Matching paths against the globs in a job's `watch`."""

import os
import re
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

from claude_cron.model.folding import EXACT, LOOSEST, Folding

# Each is looked for in a path that has a slash at either end.
_LEFT_OUT = (
    *("/.git/", "/node_modules/", "/.claude/worktrees/"),
    *("/.DS_Store/", "/._", "/Thumbs.db/", "/desktop.ini/"),  # what Finder and Explorer write
)
_WILDCARD = re.compile(r"(?<!\\)[*?\[{]")
_TOKEN = re.compile(r"\\.|\*\*/|\*\*$|\[[^\]/]+\]|\{[^{}]*\}|.", re.DOTALL)
_MEANINGS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_END = 1  # an automaton's state once the whole glob has matched


class Glob(NamedTuple):
    root: str  # the path before the first wildcard
    rest: str
    with_contents: bool  # whether a folder that matches stands for all that is in it
    left_out: tuple[str, ...]

    def matches(self, path: str, folding: Folding) -> bool:
        below = self._below_root(path, folding)
        if below is None or not self.rest:
            return below is not None
        automaton = _automaton(folding.composed(self.rest), self.with_contents, folding.case)
        return bool(below) and automaton.matches(folding.composed(below))

    def reaches(self, folder: str) -> bool:
        below = self._below_root(folder, EXACT)
        is_deep = not self.rest or "/" in self.rest or "**" in self.rest
        return below is not None and (is_deep or not below)

    def _below_root(self, path: str, folding: Folding) -> str | None:
        """None if the path is elsewhere, or left out."""
        root = f"{self.root.rstrip('/')}/"
        *_, below = f"{path}/".split("/", root.count("/"))
        if folding.key(f"{path}/".removesuffix(below)) != folding.key(root):
            return None
        return None if any(map(f"/{below}".__contains__, self.left_out)) else below.rstrip("/")


class Globs:
    def __init__(
        self, globs: Sequence[str], workdir: str, resolve: Callable[[str], str] = os.path.normpath
    ) -> None:
        """`resolve` turns a root into the path by which changes are reported."""
        self.wanted: list[Glob] = []
        self.unwanted: list[Glob] = []
        for glob in globs:
            fixed, rest = _split(glob.removeprefix("!"))
            root = resolve(os.path.join(workdir, os.path.expanduser(fixed)))
            if glob[0] == "!":
                self.unwanted.append(Glob(root, rest, True, ()))
            else:
                left_out = tuple(name for name in _LEFT_OUT if name.strip("/") not in rest)
                self.wanted.append(Glob(root, rest, False, left_out))

    def matches(self, path: str, folding_at: Callable[[str], Folding]) -> bool:
        """`folding_at` is asked only about a path for which that makes a difference."""
        is_match = self._matches(path, EXACT)
        if is_match == self._matches(path, LOOSEST):
            return is_match
        return self._matches(path, folding_at(path))

    def reaches(self, folder: str) -> bool:
        """Whether a file in the folder, or below it, may match."""
        is_wanted = any(glob.reaches(folder) for glob in self.wanted)
        return is_wanted and not self._leaves_out(folder, EXACT)

    def _matches(self, path: str, folding: Folding) -> bool:
        is_wanted = any(glob.matches(path, folding) for glob in self.wanted)
        return is_wanted and not self._leaves_out(path, folding)

    def _leaves_out(self, path: str, folding: Folding) -> bool:
        return any(glob.matches(path, folding) for glob in self.unwanted)


class _Automaton:
    """Matches a glob in one pass over a path.

    A regular expression goes back to try again, so `*a*a*a*a*a*a*a*b` can take it hours. Here each
    state takes one character, and all the states that may come next are followed at once, as the
    bits of one number.
    """

    def __init__(self, glob: str, with_contents: bool, ignore_case: bool) -> None:
        self._ignore_case = ignore_case
        # By its bit: the characters that a state takes, and the states that follow it.
        self._states: dict[int, tuple[re.Pattern[str], int]] = {}
        contents = self._add_glob("/**", _END) if with_contents else 0
        self._start = self._add_glob(glob, _END | contents)
        self._step = lru_cache(1024)(self._follow)

    def matches(self, path: str) -> bool:
        return bool(reduce(self._step, path, self._start) & _END)

    def _follow(self, states: int, character: str) -> int:
        following = 0
        for state, (takes, then) in self._states.items():
            if state & states and takes.match(character):
                following |= then
        return following

    def _add_glob(self, glob: str, then: int) -> int:
        """Returns the states in which the glob begins. `then` are those that follow it."""
        for token in reversed(_TOKEN.findall(glob)):
            then = self._add_token(token, then)
        return then

    def _add_token(self, token: str, then: int) -> int:
        if token == "**/":
            return then | self._add_token("**", self._add_state("/", then))
        if token in ("*", "**"):
            return then | self._add_state("[^/]" if token == "*" else ".", then, repeats=True)
        if choices := _choices(token):
            return reduce(int.__or__, (self._add_glob(choice, then) for choice in choices))
        # Whoever writes [A-Z] means capitals.
        flags = "(?i)" if self._ignore_case and token[0] != "[" else ""
        return self._add_state(flags + _translate_token(token), then)

    def _add_state(self, takes: str, then: int, repeats: bool = False) -> int:
        state = _END << len(self._states) + 1
        self._states[state] = re.compile(takes, re.DOTALL), then | state if repeats else then
        return state


_automaton = lru_cache(256)(_Automaton)


def has_wildcard(text: str) -> bool:
    return bool(_WILDCARD.search(text))


def translate(glob: str) -> str:
    """The glob as a regular expression."""
    return "".join(map(_translate_token, _TOKEN.findall(glob)))


def _split(glob: str) -> tuple[str, str]:
    """The plain path that the glob starts with, and the rest."""
    wildcard = _WILDCARD.search(glob)
    cut = glob.rfind("/", 0, wildcard.start()) + 1 if wildcard else len(glob)
    return re.sub(r"\\(.)", r"\1", glob[:cut]), glob[cut:].rstrip("/")


def _choices(token: str) -> list[str]:
    return token[1:-1].split(",") if len(token) > 1 and token[0] == "{" else []


def _translate_token(token: str) -> str:
    if token in _MEANINGS:
        return _MEANINGS[token]
    if len(token) == 1 or token[0] == "\\":
        return re.escape(token[-1])
    if choices := _choices(token):
        return f"(?:{'|'.join(map(translate, choices))})"
    opening, members = ("[^/", token[2:-1]) if token[1] in "!^" else ("[", token[1:-1])
    return opening + "-".join(map(re.escape, members.split("-"))) + "]"
