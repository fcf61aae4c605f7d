import json

import pytest

from claude_cron.claude.keybindings import OPEN_EDITOR, REFUSE, SUBMIT, keys_for

EDIT, OTHER = "chat:externalEditor", "chat:stash"
CTRL_G, CTRL_X, CTRL_E = b"\x1b[103;5u", b"\x1b[120;5u", b"\x1b[101;5u"
NO_DEFAULTS = {"ctrl+g": None, "ctrl+x ctrl+e": None}


@pytest.mark.parametrize(
    ("action", "context", "bindings", "keys"),
    [
        (OPEN_EDITOR, "Chat", {}, [CTRL_G, CTRL_X + CTRL_E]),
        (OPEN_EDITOR, "Chat", {"ctrl+g": None}, [CTRL_X + CTRL_E]),
        (OPEN_EDITOR, "Global", {"Control+G": "app:toggleTodos"}, [CTRL_X + CTRL_E]),
        (OPEN_EDITOR, "Chat", {"ctrl+g s": OTHER}, [CTRL_X + CTRL_E]),
        (OPEN_EDITOR, "Chat", {"ctrl+x": OTHER}, [CTRL_G]),
        (OPEN_EDITOR, "Chat", {"ctrl+x s": OTHER, "ctrl+g s": None}, [CTRL_G, CTRL_X + CTRL_E]),
        (OPEN_EDITOR, "Help", {"ctrl+g": "help:dismiss"}, [CTRL_G, CTRL_X + CTRL_E]),
        (OPEN_EDITOR, "Chat", NO_DEFAULTS, []),
        (OPEN_EDITOR, "Chat", NO_DEFAULTS | {"shift+opt+e": EDIT}, [b"\x1b[101;4u"]),
        (OPEN_EDITOR, "Chat", NO_DEFAULTS | {"ctrl+x space": EDIT}, [CTRL_X + b" "]),
        (OPEN_EDITOR, "Chat", NO_DEFAULTS | {"ctrl+c": EDIT, "f2": EDIT, "": EDIT}, []),
        (SUBMIT, "Chat", {"return": "chat:newline"}, [CTRL_X + b"\r"]),
        (REFUSE, "Confirmation", {"escape": "confirm:no"}, [b"\x1b"]),
        (REFUSE, "Confirmation", {"esc": "confirm:yes"}, []),
    ],
)
def test_only_keys_that_do_the_action_are_offered(tmp_path, action, context, bindings, keys):
    content = {"bindings": [{"context": context, "bindings": bindings}]}
    (tmp_path / "keybindings.json").write_text(json.dumps(content))
    assert keys_for(action, tmp_path) == keys


@pytest.mark.parametrize(
    "content",
    ["{", "[]", '{"bindings": 1}', '{"bindings": [1, {"context": "Chat", "bindings": []}]}'],
)
def test_broken_file_leaves_the_defaults(tmp_path, content):
    (tmp_path / "keybindings.json").write_text(content)
    assert keys_for(OPEN_EDITOR, tmp_path)[0] == CTRL_G
