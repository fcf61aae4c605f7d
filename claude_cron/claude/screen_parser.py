"""Claude Code's screens, as far as we recognise them. Its wording changes between releases."""

import re
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple


class DialogKind(Enum):
    PERSON = auto()  # only a person may answer it
    QUESTION = auto()  # Esc refuses it and changes nothing else
    AFTERTHOUGHT = auto()  # it comes when the turn is over
    UNKNOWN = auto()


class Dialog(NamedTuple):
    pattern: str
    kind: DialogKind
    what: str
    remedy: str = "run `claude` in that folder once and answer it"


DIALOGS = (
    Dialog(
        r"[Tt]rust this folder|Do you trust the files",
        DialogKind.PERSON,
        "Claude Code asks whether to trust the folder",
    ),
    Dialog(
        r"Choose the text style|Select login method|Let's get started",
        DialogKind.PERSON,
        "Claude Code has not been set up",
        "run `claude` once and finish its onboarding",
    ),
    Dialog(
        r"Do you want to use this API key",
        DialogKind.PERSON,
        "Claude Code asks whether to use the API key in ANTHROPIC_API_KEY",
        "run `claude` once and answer it, or unset the variable",
    ),
    Dialog(
        r"[Nn]ew MCP servers? found",
        DialogKind.PERSON,
        "Claude Code asks whether to use the MCP servers in .mcp.json",
    ),
    Dialog(
        r"Settings (Error|Warning)|Invalid Settings|Configuration [Ee]rror",
        DialogKind.PERSON,
        "one of Claude Code's settings files is invalid",
        "run `claude doctor` in that folder and mend the file it names",
    ),
    Dialog(
        r"Allow external CLAUDE\.md",
        DialogKind.PERSON,
        "Claude Code asks whether CLAUDE.md may import files from outside the folder",
    ),
    Dialog(
        r"running in Bypass Permissions mode",
        DialogKind.PERSON,
        "Claude Code asks you to accept the risk of bypassing permissions",
        "run `claude --permission-mode bypassPermissions` once, or use {allowed_tools} instead",
    ),
    Dialog(
        r"Auto mode can't check actions",
        DialogKind.PERSON,
        "auto mode cannot check actions through this gateway",
        "give {allowed_tools} or another {permission_mode}",
    ),
    Dialog(r"Make auto mode your default", DialogKind.AFTERTHOUGHT, "Claude Code offers auto mode"),
    Dialog(
        r"Stop and wait for limit to reset", DialogKind.AFTERTHOUGHT, "the usage-limit menu is open"
    ),
    Dialog(
        r"Do you want to (proceed|make this edit|create|overwrite|allow)|Exit plan mode\?"
        r"|Would you like to proceed|Type something",
        DialogKind.QUESTION,
        "Claude asks for a permission or an answer",
    ),
)
UNKNOWN_DIALOG = Dialog(
    r"(?i)\b(esc|enter) to (cancel|close|confirm|continue|select)|^\s*❯ \d\. ",
    DialogKind.UNKNOWN,
    "Claude Code shows a dialog that needs a person",
    "its text is kept with the run; run `claude` in that folder to answer it",
)

UNKNOWN_COMMAND = r"Unknown (?:slash )?(?:command|skill): /?"
SEND_AGAIN = "enter to send"  # after Claude Code has removed invisible characters
_RULE = re.compile(r"[╭╰]?─{3,}(.*─[╮╯]?)?")
_BOX_START = re.compile(r"│? ?([❯>!])(?:\s(?!\d\. )|$)")
_CREDITS = re.compile(r"(?s) {3}(You're now|Now) using (usage credits|extra usage).*")
_SPINNER = re.compile(r"[\u2801-\u28ff◐◑◒◓]")


class View(NamedTuple):
    """A screen, understood."""

    above: str = ""  # the conversation; the whole screen if there is no input box
    box: str | None = None  # what is in the input box, if it shows
    shell_mode: bool = False  # Enter would run the box as a command
    busy: bool = False
    dialog: Dialog | None = None
    credits_notice: str = ""  # Claude Code's word that usage credits pay now

    @property
    def has_reply(self) -> bool:
        return bool(re.search(r"^(?: *⎿|[●⏺])", self.above, re.MULTILINE))

    @property
    def last_reply(self) -> str:
        """The last thing said, mark included, for when there is no better source."""
        blocks = re.findall(r"^(?: *⎿|[●⏺]).*(?:\n(?!\S| *⎿| {20}).*)*", self.above, re.MULTILINE)
        return re.sub(r"\n {1,2}", "\n", blocks[-1]).strip() if blocks else ""


def read_screen(lines: list[str], title: str = "") -> View:
    spinning = bool(_SPINNER.match(title))
    rules = [row for row, line in enumerate(lines) if _RULE.fullmatch(line)]
    for top, bottom in reversed(list(pairwise(rules))):
        if start := _BOX_START.match(lines[top + 1]):
            below = "\n".join(lines[bottom:])
            if re.search(UNKNOWN_DIALOG.pattern, below.replace("· esc to cancel", "")):
                break
            box = "\n".join(lines[top + 1 : bottom])[start.end() :]
            hint = "esc to interrupt" in below or any(
                "esc to interrupt)" in line for line in lines[max(top - 3, 0) : top]
            )
            # A notice stands at the right, just above the box or below it, where no answer can.
            notice = _CREDITS.search("\n".join([*lines[max(top - 1, 0) : top], below]))
            above, is_busy = "\n".join(lines[:top]), spinning or hint
            return View(above, box, start[1] == "!", is_busy, None, notice[0] if notice else "")
    whole = "\n".join(lines).strip("\n")
    return View(whole, busy=spinning or "esc to interrupt" in whole, dialog=_find_dialog(whole))


def _find_dialog(screen: str) -> Dialog | None:
    # The conversation above a dialog may say anything.
    own = re.split(r"(?m)^(?:▔{10,}|❯ (?!\d\.)\S.*|[●⏺].*)$", screen)[-1]
    flowing = " ".join(own.split())
    for dialog in DIALOGS:
        if re.search(dialog.pattern, flowing):
            return dialog
    return UNKNOWN_DIALOG if re.search(UNKNOWN_DIALOG.pattern, own, re.MULTILINE) else None
