"""A Markdown file's YAML header: read with each scalar as it was written, and edited in place."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ruamel.yaml import events
from ruamel.yaml.cyaml import CParser  # type: ignore[attr-defined]
from ruamel.yaml.error import YAMLError

_FENCED = re.compile(r"\s*---[ \t]*\n(.*?)^[ \t]*---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_UNQUOTED = re.compile(r"\s*(?:-|[\w-]+:)\s+(?:\[.*?)?([*@`%].*)")
_PLAIN = re.compile(r"[\w~/][\w~/.+-]*( [\w~/.+-]+)*")
_CURLY_QUOTED = re.compile(r"[“„][^“”]*[”“]|‘[^‘’]*’")
_NULLS = "", "null", "Null", "NULL"
MAX_VALUES, MAX_DEPTH = 10_000, 10


class LineError(ValueError):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class Entry(NamedTuple):
    key: str
    value: Any  # a string, None, or lists and mappings of them
    line: int
    start: int  # where it stands in the file
    end: int


class Document(NamedTuple):
    entries: list[Entry]
    body: str
    header_end: int
    body_line: int


def has_header(text: str) -> bool:
    return text.lstrip().startswith("---")


def read(text: str) -> Document:
    if not (fenced := _FENCED.match(text)):
        end = "a second --- line" if has_header(text) else "a --- line, its fields, and another ---"
        raise LineError(1, f"a job file starts with a header; it needs {end}")
    first_line = text.count("\n", 0, fenced.start(1)) + 1
    header = fenced[1].replace("\xa0", " ")  # as copied from a web page
    try:
        entries = list(_Reader(header, first_line, fenced.start(1)).entries())
    except (YAMLError, LineError) as error:
        raise _explain(error, header.split("\n"), first_line) from None
    body_line = text.count("\n", 0, fenced.end()) + 1
    return Document(entries, text[fenced.end() :], fenced.end(1), body_line)


def write(fields: Mapping[str, Any], body: str) -> str:
    lines = (f"{key}: {_dump(value)}\n" for key, value in fields.items() if value is not None)
    return f"---\n{''.join(lines)}---\n{body.strip()}\n"


def edit(text: str, key: str, value: Any, old: Entry | None) -> str:
    """Set a field, or remove it with None. All else stays as it is, comments included."""
    line = "" if value is None else f"{key}: {_dump(value)}"
    if old is None:
        end = read(text).header_end
        return text[:end] + (line and f"{line}\n") + text[end:]
    end = old.start + len(text[old.start : old.end].rstrip())
    rest = text[end:] if line else text[end:].removeprefix("\n")
    return text[: old.start] + line + rest


def _dump(value: Any) -> str:
    if isinstance(value, str) and _PLAIN.fullmatch(value) and value not in _NULLS:
        return value
    # JSON is YAML, but for some characters that are read back only if escaped.
    unusual = "[\x7f-\xa0\u2028\u2029\ufeff\ufffe\uffff]"
    return re.sub(unusual, lambda m: f"\\u{ord(m[0]):04x}", json.dumps(value, ensure_ascii=False))


def _explain(error: Exception, lines: list[str], first_line: int) -> LineError:
    mark = getattr(error, "problem_mark", None)
    line = getattr(error, "line", first_line + (mark.line if mark else 0))
    wrong = lines[min(line - first_line, len(lines) - 1)]
    if _UNQUOTED.match(wrong) and not re.search("expands|curly", str(error)):
        example = 'schedule: "*/5 * * * *"'
        return LineError(line, f"quote a value that starts with * or @, like {example}")
    if isinstance(error, LineError):
        return error
    if "\t" in wrong:
        return LineError(line, "YAML does not allow a tab here; use spaces")
    problem = getattr(error, "problem", None) or getattr(error, "reason", "it cannot be read")
    return LineError(line, f"this is not valid YAML ({problem}); a value with : or # needs quotes")


class _Reader:
    """Builds values from the parser's events, so that their size and depth can be limited."""

    def __init__(self, header: str, first_line: int, offset: int) -> None:
        self._events = iter(list(_bounded(iter(CParser(header).get_event, None), first_line)))
        self._first_line, self._offset = first_line, offset
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = self._end = 0

    def entries(self) -> Iterator[Entry]:
        start = next((e for e in self._events if isinstance(e, events.NodeEvent)), None)
        if start and not isinstance(start, events.MappingStartEvent):
            raise self._error(start, "the header needs one `key: value` on each line")
        for event in self._items() if start else ():
            key = str(self._value(event))
            value = self._value(next(self._events))
            line = self._first_line + event.start_mark.line
            begin = self._offset + event.start_mark.index
            yield Entry(key, value, line, begin, self._offset + self._end)

    def _items(self, flow: bool = False) -> Iterator[Any]:
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            yield event
        if flow:  # a block ends only where the next begins, after any comments
            self._end = event.end_mark.index

    def _value(self, event: Any) -> Any:
        self._end = event.end_mark.index
        before = self._values
        self._values += 1
        value: Any
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, f"*{event.anchor} refers to nothing; put it in quotes")
            value, size = self._anchors[event.anchor]
            self._values += size
        elif event.tag and str(event.tag).startswith("!"):
            raise self._error(event, "YAML drops a leading !; put the value in quotes")
        elif isinstance(event, events.ScalarEvent):
            if not event.style and _CURLY_QUOTED.fullmatch(event.value):
                raise self._error(event, 'curly quotes would be part of the value; use straight "')
            value = None if not event.style and event.value in _NULLS else event.value
        elif isinstance(event, events.SequenceStartEvent):
            value = [self._value(item) for item in self._items(event.flow_style)]
        else:
            keys = (str(self._value(key)) for key in self._items(event.flow_style))
            value = {key: self._value(next(self._events)) for key in keys}
        if self._values > MAX_VALUES:
            raise self._error(event, f"the header expands to over {MAX_VALUES:,} values")
        if event.anchor and not isinstance(event, events.AliasEvent):
            self._anchors[event.anchor] = value, self._values - before
        return value

    def _error(self, event: Any, message: str) -> LineError:
        return LineError(self._first_line + event.start_mark.line, message)


def _bounded(stream: Iterator[Any], first_line: int) -> Iterator[Any]:
    depth = 0
    for number, event in enumerate(stream):
        if isinstance(event, events.CollectionStartEvent):
            depth += 1
        elif isinstance(event, events.CollectionEndEvent):
            depth -= 1
        if depth > MAX_DEPTH or number > 2 * MAX_VALUES:
            line = first_line + event.start_mark.line
            raise LineError(line, "the header expands too far; it is too deep or too long")
        yield event
