from unittest.mock import Mock

import pytest

from claude_cron.claude.keyboard import Keyboard
from claude_cron.claude.screen_parser import read_screen

RULE = "─" * 20


@pytest.mark.parametrize(
    ("lines", "text", "is_ready"),
    [
        (["❯ /clear", RULE, "❯ /clear", RULE], "/clear", True),
        (["❯ /clear", RULE], "/clear", False),  # the box is not back from the editor yet
        (["  and only the last line shows", RULE], "tall\nand only the last line shows", True),
    ],
)
def test_text_is_ready_to_send_only_once_the_box_shows_it(tmp_path, lines, text, is_ready):
    source = Mock(view=read_screen([RULE, "❯ ", RULE]), state="idle", config=tmp_path)

    def edit(keys):
        source.replaced, source.view = "", read_screen(lines)

    reactor = Mock(wait=lambda done, timeout, poll: done())
    source.child = Mock(send=edit, exit_status=None)
    keyboard = Keyboard(reactor, source, "", None)
    assert keyboard.put(text) == is_ready
