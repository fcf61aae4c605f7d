"""Replacing secrets with `***`, also where they are escaped, wrapped or cut short."""

import json
import re
from collections.abc import Iterable, Iterator

from claude_cron.model.text import printable

MASK = "***"
TRUNCATED = "\n<truncated>"
_WRAPPABLE = range(8, 513)  # shorter ones would match by chance
_MIN_PART_LENGTH = 3
_END_LENGTH = 8
_OPTIONAL_ESCAPES = {ord("/"): "\\/"}, {ord(c): f"\\u{ord(c):04x}" for c in "&<>"}  # PHP, and Go
_UNFINISHED_ESCAPE = re.compile(r"\x1b(?:\[[0-?]{0,99})?\Z")


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        forms = {form for secret in secrets if secret.strip() for form in _forms(secret)}
        self._forms = sorted(forms)
        self._ends = {
            end.encode() for form in forms for end in (form[:_END_LENGTH], form[-_END_LENGTH:])
        }
        # A terminal wraps a long line, and a summary joins short ones.
        self._wrapped = [
            re.compile(r"\s*".join(map(re.escape, "".join(form.split()))))
            for form in forms
            if len(form) in _WRAPPABLE
        ]

    @property
    def is_empty(self) -> bool:
        return not self._forms

    def may_be_in(self, content: bytes) -> bool:
        """A fast check for large content: a wrapped or cut secret still has one of its ends."""
        return any(end in content for end in self._ends)

    def only_if_found(self, text: str) -> str:
        """Redact, but return a text without secrets unchanged, control codes included."""
        if not self.may_be_in(text.encode(errors="replace")):
            return text
        redacted = self(text)
        return text if redacted == printable(text) else redacted

    def __call__(self, text: str) -> str:
        if not self._forms:
            return text
        return self._masked(printable(text))  # a colour code inside a secret hides it only from us

    def split(self, text: str) -> tuple[str, str]:
        """For a stream: what is safe to pass on, redacted, and what must wait for more."""
        if not self._forms:
            return text, ""
        unfinished = "".join(_UNFINISHED_ESCAPE.findall(text))
        text = printable(text.removesuffix(unfinished))
        cut = len(text) - max(_overlap(text, form[:-1]) for form in self._forms)
        for start, end in sorted(self._whole(text), reverse=True):
            if start < cut < end:
                cut = start
        return self._masked(text[:cut]), text[cut:] + unfinished

    def _masked(self, text: str) -> str:
        wrapped = (match.span() for pattern in self._wrapped for match in pattern.finditer(text))
        return _mask(text, [*self._whole(text), *wrapped, *self._cut_short(text)])

    def _whole(self, text: str) -> Iterator[tuple[int, int]]:
        for form in self._forms:
            start = -1
            while (start := text.find(form, start + 1)) >= 0:
                yield start, start + len(form)

    def _cut_short(self, text: str) -> Iterator[tuple[int, int]]:
        """The spans of partial secrets next to a mark where the text was truncated."""
        for cut in (m.start() for mark in ("…", TRUNCATED) for m in re.finditer(mark, text)):
            for form in self._forms:
                before = _overlap(text[max(cut - len(form), 0) : cut], form)
                after = _overlap(form, text[cut + 1 : cut + 1 + len(form)])
                if before >= _MIN_PART_LENGTH:
                    yield cut - before, cut
                if after >= _MIN_PART_LENGTH:
                    yield cut + 1, cut + 1 + after


def _forms(secret: str) -> set[str]:
    escaped = {json.dumps(secret, ensure_ascii=only)[1:-1] for only in (True, False)}
    escaped |= {form.translate(table) for form in escaped for table in _OPTIONAL_ESCAPES}
    plain = printable(secret)
    return {plain, plain.strip(), " ".join(plain.split()), *escaped} - {""}


def _overlap(left: str, right: str) -> int:
    """The length of the longest end of `left` with which `right` begins."""
    sizes = range(min(len(left), len(right)), 0, -1)
    return next((size for size in sizes if left.endswith(right[:size])), 0)


def _mask(text: str, spans: list[tuple[int, int]]) -> str:
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join(pieces) + text[done:]
