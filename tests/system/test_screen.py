import pytest
from hypothesis import given
from hypothesis import strategies as st

from claude_cron.system.escapes import is_typing, plain_controls, split_unfinished
from claude_cron.system.screen import Screen

DRAWINGS = {
    "queries": ("a\x1b[?6n\x1b[?4m\x1b[>0q\x1b[?2026$pb", ["ab", "", ""]),
    "keyboard modes": ("a\x1b[<u\x1b[>1u\x1b[>4;2mb", ["ab", "", ""]),
    "strings": ("a\x1bP>|x\x1b\\\x1b_Gi=1\x1b\\\x1b]8;;http://x\x07b", ["ab", "", ""]),
    "no width": ("❤\ufe0f a\u200db कुछ", ["❤ ab कछ", "", ""]),
    "scroll up": ("1\r\n2\r\n3\x1b[2S", ["3", "", ""]),
    "scroll down in a region": ("1\r\n2\r\n3\x1b[1;2r\x1b[T", ["", "1", "3"]),
    "alternate screen": ("shell\x1b[?1049h\x1b[Hfull screen\x1b[?1049l!", ["shell!", "", ""]),
    "columns": ("\x1b[3Gab\x1b[99Gcd\x1b[2GG", [f"  ab{' ' * 15}c", "dG", ""]),
    "erase": ("\x1b[?1049hold\x1b[1;2r\x1b[2J\x1b[H1\r\n2\r\n3", ["2", "3", ""]),
    "half of a wide character": ("日本\rx", ["x本", "", ""]),
}


def draw(*pieces):
    screen, unfinished = Screen(3, 20), b""
    for piece in pieces:
        output, unfinished = split_unfinished(unfinished + piece)
        screen.feed(output)
        lines = screen.lines
    return lines


@pytest.mark.parametrize(("output", "lines"), DRAWINGS.values(), ids=DRAWINGS)
def test_what_stock_pyte_gets_wrong(output, lines):
    assert draw(output.encode()) == lines


@given(st.lists(st.sampled_from([output for output, _ in DRAWINGS.values()])), st.integers(1, 9))
def test_screen_is_the_same_however_output_is_cut(outputs, size):
    data = "".join(outputs).encode() + b"."
    assert draw(*(data[n : n + size] for n in range(0, len(data), size))) == draw(data)


def test_what_an_erase_has_covered_is_never_parsed():
    screen = Screen(3, 20)
    screen.feed(b"\x1b[?1049h")
    assert screen.lines == [""] * 3
    screen.feed(b"\x1b]0;title\x07" + b"old" * 10_000)
    screen.feed(b"\x1b[2J\x1b[Hnew")
    assert screen.backlog < 30
    assert (screen.title, screen.lines) == ("title", ["new", "", ""])


@given(st.text(st.sampled_from("\x1b[]?;09:GHJKSTr@PLMX\\\x07\r\n日")))
def test_no_output_breaks_it(output):
    assert len(draw(output.encode())) == 3


@pytest.mark.parametrize(
    "keys", [b"\x1b[99;5u", b"\x1b[99;69u", b"\x1b[99;5:1u", b"\x1b[1089::99;5u", b"\x1b[27;5;99~"]
)
def test_ctrl_c(keys):
    assert plain_controls(keys, b"c") == b"\x03"


def test_other_keys_are_left():
    keys = b"\x1b[99;6u\x1b[100;5u\x1b[99;5:3u"  # with Shift, another letter, a release
    assert plain_controls(keys, b"c") == keys


def test_a_terminals_own_reports_are_not_typing():
    assert not is_typing(b"\x1b[?62;22c\x1b[I\x1b[<35;1;1M\x1bP>|tmux\x1b\\")
    assert is_typing(b"\x1b[A")
