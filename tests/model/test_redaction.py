import json
import textwrap

from hypothesis import given
from hypothesis import strategies as st

from claude_cron.model.redaction import Redactor
from claude_cron.model.text import ending, one_line, printable

SECRET = 'tok/"é"-0123456789'
redact = Redactor([SECRET, "6789-and-more", ""])


def test_forms():
    assert redact(f"a {SECRET} b") == "a *** b"
    assert redact(json.dumps({"k": SECRET})) == '{"k": "***"}'
    assert redact(f"{SECRET}-and-more!") == "***!"
    assert redact("\n  ".join(textwrap.wrap(SECRET, 5))) == "***"


def test_escapes_inside_a_secret():
    assert Redactor(["p&ss<word"])("p\\u0026ss\\u003cword") == "***"
    coloured = f"\x1b[01;31m{SECRET[:4]}\x1b[m\x1b[K{SECRET[4:]}!"
    for cut in range(len(coloured)):
        safe, held = redact.split(coloured[:cut])
        assert safe + redact(held + coloured[cut:]) == "***!"


def test_text_that_was_shortened():
    assert redact(one_line(f"key {SECRET}", 15)) == "key ***…"
    assert redact(ending(f"{SECRET} was it", 15)) == "…*** was it"


@given(
    st.lists(st.text("ab", min_size=1, max_size=5), min_size=1, max_size=3),
    st.lists(st.text("ab-", max_size=6), max_size=8),
)
def test_no_secret_survives_however_it_is_split(secrets, writes):
    redactor, shown, held = Redactor(secrets), "", ""
    for text in writes:
        safe, held = redactor.split(held + text)
        shown += safe
    shown += redactor(held)
    assert not any(secret in shown for secret in secrets)
    assert shown.count("-") == "".join(writes).count("-")


@given(st.text(st.sampled_from("a[]0;m\x1b\x07\x9b\r\n")))
def test_printable_text_has_no_control(text):
    assert not set(printable(text)) & set("\x1b\x07\x9b\r")
