"""Typing into Claude Code's input box. No key is pressed on a screen that we do not recognise.

Pasted text is reformatted, and marked as not being the user's own words. So text goes in through
the external editor (Ctrl+G by default), which also hands us any draft that was in the box.
"""

import re
import unicodedata
from collections.abc import Callable
from time import monotonic

from claude_cron.claude import events
from claude_cron.claude.event_source import EventSource
from claude_cron.claude.keybindings import OPEN_EDITOR, REFUSE, SUBMIT, Action, keys_for
from claude_cron.claude.screen_parser import SEND_AGAIN, DialogKind
from claude_cron.system.reactor import Reactor

_MAY_BE_LATE = events.Started, events.Recorded  # and so belong to the turn before
_TIMEOUT = 5
_DRAWN_WITHIN = 0.5


class Keyboard:
    def __init__(
        self, reactor: Reactor, source: EventSource, first_prompt: str, why_no_editor: str | None
    ) -> None:
        self._reactor, self._source, self._child = reactor, source, source.child
        self._why_no_editor = why_no_editor
        self._ours = first_prompt  # our last text, which an early Esc puts back in the box
        self._swapped_at = 0.0
        self._is_closing = False  # then a stop does not interrupt a wait
        self.draft = ""  # the user's, while it is out of the box

    @property
    def has_box(self) -> bool:
        view = self._source.view
        return view.box is not None and not view.shell_mode and self._source.state != "waiting"

    def why_unusable(self) -> str | None:
        """Why no text can be put in the box and submitted."""
        for action in OPEN_EDITOR, SUBMIT:
            if not keys_for(action, self._source.config):
                remedy = "bind a letter with Ctrl or Alt to it"
                return f"keybindings.json leaves no key for `{action.names[0]}`; {remedy}"
        return self._why_no_editor

    def put(self, text: str) -> bool:
        """Make the box hold the text, and wait until it shows."""
        # After a tab, Enter neither picks a completion (/add would run /add-dir) nor is escaped.
        if not (self._wait(lambda: self.has_box, _TIMEOUT) and self._swap(text + "\t")):
            return False
        self._ours = text
        return self._wait(lambda: self._shows(text), _TIMEOUT)

    def submit(self, text: str) -> bool:
        """Submit the text in the box, and retry until Claude Code has taken it."""
        self._source.queue.clear()

        def taken() -> bool:
            heard = any(not isinstance(e, _MAY_BE_LATE) for e in self._source.queue)
            return heard or (self.has_box and not self._shows(text))

        for attempt in range(3):
            if self._shows(text) and not self._source.is_busy:
                wants_same_key = SEND_AGAIN in "".join(self._child.screen.lines)
                # Older releases lack one of the default keys, so each attempt takes the next.
                self._press(SUBMIT, choice=0 if wants_same_key else attempt)
            if self._wait(taken, 1 + 2 * attempt):
                return True
        return False

    def refuse(self) -> bool:
        """Close an open question without granting anything."""
        dialog = self._source.view.dialog
        if not (dialog and dialog.kind is DialogKind.QUESTION and self._press(REFUSE)):
            return False
        return self._wait(lambda: self.has_box and not self._source.is_busy, _TIMEOUT)

    def restore_draft(self) -> None:
        if self.draft and self._wait(lambda: not self._shows(self._ours), 1) and self.has_box:
            draft, self.draft = self.draft, ""
            if not self._swap(draft):
                self.draft = draft

    def rescue_draft(self) -> None:
        """Take the draft out of a box that is about to close."""
        view, self._is_closing = self._source.view, True
        if not view.box or self._source.state == "waiting":
            return
        # After Ctrl+C there may be no time for the editor. The screen has all but a long draft.
        if not self._swap("") and _composed(view.box) != _composed(self._ours):
            self.draft += re.sub(r"\n {1,2}", "\n", view.box)
        if view.shell_mode:
            self.draft = "!" + self.draft

    def _press(self, action: Action, choice: int = 0) -> bool:
        """Press one of the action's keys, if it has any."""
        if keys := keys_for(action, self._source.config):
            self._child.send(keys[choice % len(keys)])
        return bool(keys)

    def _swap(self, text: str) -> bool:
        if self.why_unusable():
            return False
        self._source.replaced = None
        self._source.channel.offer(text)
        self._press(OPEN_EDITOR)
        if not self._wait(lambda: self._source.replaced is not None, _TIMEOUT):
            return False
        self._swapped_at = monotonic()
        # The box is emptied a moment after a prompt is taken.
        replaced = self._source.replaced or ""
        if _composed(replaced) != _composed(self._ours):
            self.draft += replaced
        return True

    def _shows(self, text: str) -> bool:
        """Whether the box ends in the text. A long one pushes the box's top off the screen."""
        view = self._source.view
        if self._source.state == "waiting" or view.shell_mode:
            return False
        shown = view.box or ""
        if view.box is None and (len(text) > 200 or "\n" in text):  # or it is last time's echo
            shown = re.split("─{3,}[^─]*$", view.above)[0]
        tail = _letters(text[-200:])[-20:]
        if tail and _letters(shown).endswith(tail):
            return True
        # Symbols and right-to-left scripts cannot be compared, but do get drawn.
        return (
            bool(view.box and view.box.strip()) and monotonic() - self._swapped_at > _DRAWN_WITHIN
        )

    def _wait(self, done: Callable[[], bool], timeout: float) -> bool:
        def polled() -> bool:
            self._source.poll()
            return self._child.exit_status is not None or done()

        wait = self._reactor.wind_down if self._is_closing else self._reactor.wait
        return wait(polled, timeout, poll=0.005) and self._child.exit_status is None


def _composed(text: str) -> list[str]:
    return unicodedata.normalize("NFC", text).split()


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text)))
