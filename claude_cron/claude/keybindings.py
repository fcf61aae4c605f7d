"""Which keys do what we need of Claude Code, given the user's keybindings.json."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from claude_cron.claude.settings_files import read_json, section

_SHIFT, _ALT, _CTRL, _SUPER = 1, 2, 4, 8  # as in the kitty keyboard protocol
_MODIFIERS = {
    "shift": _SHIFT,
    **dict.fromkeys(["alt", "opt", "option", "meta"], _ALT),
    **dict.fromkeys(["ctrl", "control"], _CTRL),
    **dict.fromkeys(["cmd", "command", "super", "win"], _SUPER),
}
_CHARACTERS = {
    "enter": "\r",
    "return": "\r",
    "escape": "\x1b",
    "esc": "\x1b",
    "tab": "\t",
    "space": " ",
}
_RESERVED = "cdmz\\"  # with Ctrl, these keep their meaning whatever they are bound to


class Action(NamedTuple):
    names: tuple[str, ...]  # any of these does it
    default_keys: tuple[str, ...]
    contexts: tuple[str, ...]  # whose bindings may be in force when we need it


_AT_THE_BOX = "Global", "Chat", "Autocomplete", "Scroll", "Task"
OPEN_EDITOR = Action(("chat:externalEditor",), ("ctrl+g", "ctrl+x ctrl+e"), _AT_THE_BOX)
SUBMIT = Action(("chat:submit", "chat:queueSubmit"), ("enter", "ctrl+x enter"), _AT_THE_BOX)
REFUSE = Action(("confirm:no", "select:cancel"), ("escape",), ("Global", "Confirmation", "Select"))


class _Keystroke(NamedTuple):
    key: str
    modifiers: int

    @property
    def can_be_sent(self) -> bool:
        is_reserved = self.modifiers == _CTRL and self.key in _RESERVED
        return len(self.key) == 1 and self.key.isascii() and not is_reserved

    def encode(self) -> bytes:
        """Claude Code reads the kitty form on any terminal, and only that has every modifier."""
        if self.modifiers:
            return b"\x1b[%d;%du" % (ord(self.key), self.modifiers + 1)
        return self.key.encode()


type _Chord = tuple[_Keystroke, ...]


def keys_for(action: Action, config: Path) -> list[bytes]:
    """Each way to do the action without a key that the user has unbound or put to another use.

    Claude Code follows changes to the file as it runs, so the answer must not be kept.
    """
    bindings = list(_users_bindings(config, action.contexts))
    added = [chord for chord, name in bindings if name in action.names]
    unbound = [chord for chord, name in bindings if name is None]
    taken = [chord for chord, name in bindings if name not in (None, *action.names)]
    return [
        b"".join(keystroke.encode() for keystroke in chord)
        for chord in dict.fromkeys([*map(_parse, action.default_keys), *added])
        if chord not in unbound
        and not any(_overlap(chord, other) for other in taken)
        and all(keystroke.can_be_sent for keystroke in chord)
    ]


def _users_bindings(config: Path, contexts: tuple[str, ...]) -> Iterator[tuple[_Chord, object]]:
    blocks = read_json(config / "keybindings.json").get("bindings")
    for block in blocks if isinstance(blocks, list) else ():
        if isinstance(block, dict) and block.get("context") in contexts:
            for keys, name in section(block, "bindings").items():
                if chord := _parse(keys):
                    yield chord, name


def _parse(keys: str) -> _Chord:
    return tuple(map(_parse_keystroke, keys.lower().split()))


def _parse_keystroke(text: str) -> _Keystroke:
    parts = text.split("+")
    key = "+".join(part for part in parts if part not in _MODIFIERS)
    modifiers = sum({_MODIFIERS.get(part, 0) for part in parts})
    return _Keystroke(_CHARACTERS.get(key, key), modifiers)


def _overlap(one: _Chord, other: _Chord) -> bool:
    """Whether they are the same, or one begins with the other."""
    return one[: len(other)] == other[: len(one)]
