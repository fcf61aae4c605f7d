from claude_cron.claude.screen_parser import DialogKind, read_screen

RULE = "─" * 40


def test_input_box_and_footer():
    view = read_screen(["❯ go", "● two", "  lines", RULE, "❯\xa0a draft", RULE, "esc to interrupt"])
    assert (view.box, view.busy, view.dialog) == ("a draft", True, None)
    assert view.last_reply == "● two\nlines"


def test_answer_that_looks_like_a_dialog_is_none():
    view = read_screen(
        ["● Trust this folder?", "  esc to interrupt", RULE, "❯", RULE, "? for help"]
    )
    assert (view.box, view.busy, view.dialog) == ("", False, None)


def test_words_above_a_dialog_do_not_name_it():
    lines = [
        "❯ Do you want to proceed?",
        RULE,
        "Buy more usage?",
        "❯ 1. Yes",
        RULE,
        "esc to cancel",
    ]
    view = read_screen(lines)
    assert (view.box, view.dialog.kind) == (None, DialogKind.UNKNOWN)


def test_shell_mode():
    assert read_screen([RULE, "! ls", RULE]).shell_mode


def test_hint_at_the_right_edge_is_no_reply():
    box = ["─" * 40, "❯ ", "─" * 40]
    assert not read_screen([f"{'● high · /effort':>40}", *box]).has_reply
    assert read_screen(["● done", *box]).has_reply
