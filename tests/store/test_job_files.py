"""Job files as people really save them."""

import os
from contextlib import suppress

import pytest

from claude_cron.model.errors import UserError
from claude_cron.store.job_files import JobFiles

CLEAN = """---
schedule: "15 7 * * mon"  # before the shop opens
workdir: /srv/shop
allowed_tools: [Read, "Bash(git log *)"]
timeout: 4m30s
enabled_if: false
---
List the invoices.
"""


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "j.md").write_bytes(content.encode() if isinstance(content, str) else content)
        return JobFiles(tmp_path).get("j")

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.replace(" ", "\xa0", 16),
        "\n \n" + CLEAN.replace("---\n", "---  \n"),
        CLEAN.replace("allowed_tools", "allowed-tools").replace("schedule", "Schedule"),
        CLEAN.replace('[Read, "Bash(git log *)"]', "Read, Bash(git log *)"),
        CLEAN.replace('[Read, "Bash(git log *)"]', "\n  - Read\n  - Bash(git log *)"),
    ],
)
def test_same_job(read, text):
    file = read(text)
    job = file.valid()
    assert (job.schedule, job.workdir, job.timeout) == ("15 7 * * mon", "/srv/shop", 270)
    assert (job.allowed_tools, job.enabled_if) == (("Read", "Bash(git log *)"), ("false",))
    assert (job.prompt, file.warnings) == ("List the invoices.", [])


BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{b}: &{b} [{', '.join([f'*{a}'] * 9)}]\n" for a, b in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("schedule", "shedule", ":2: there is no field `shedule`; did you mean `schedule`?"),
        ('"15 7 * * mon"', "*/5 * * * *", ":2: quote a value that starts with *"),
        ('"15 7 * * mon"', "@daily", ":2: quote a value"),
        ('"15 7 * * mon"', '"0 0 31 2 *"', ":2: `schedule` has an impossible day-of-month"),
        ("4m30s", "soon", ":5: `timeout` 'soon' is not a duration"),
        ("timeout: 4m30s", "every: 5m", ":5: `schedule` and `every` both say when"),
        ("timeout: 4m30s", "workdir: /b", ":5: `workdir` is on line 3 too"),
        ("timeout: 4m30s", "type: shell", ":4: `allowed_tools` means nothing to a shell job"),
        ("timeout: 4m30s", "memory_initial_records: 3", ":5: `memory_initial_records` cannot"),
        ("timeout: 4m30s", "secrets: [A=hunter2]", ":5: `secrets` takes only names"),
        ("timeout: 4m30s", "notify: {file: a, on: [fail]}", ":5: `notify` takes only these"),
        ('"Bash(git log *)"', "“Bash(git log *)”", ":4: curly quotes"),
        ("timeout: 4m30s", "disallowedTools: Bash", ":5: there is no field `disallowed_tools`; wr"),
        ("timeout: 4m30s", "driver: print\nmax_usage: 80%", ":6: `max_usage` needs the TUI"),
        ("timeout: 4m30s", "until: 9999-12-31T23:59-12:00", "not in the years"),
        ("false", "! test -e x", ":6: YAML drops a leading !"),
        ('[Read, "Bash(git log *)"]', "[]", ":4: `allowed_tools` is empty"),
        ("workdir: /srv/shop\n", "", ":1: `workdir` is missing"),
        ("List the invoices.", " ", ":8: nothing follows the header"),
        ("---\nList", "List", ":1: a job file starts with a header"),
        pytest.param("timeout: 4m30s\n", BOMB, "expands to over", id="aliases"),
        pytest.param("4m30s", "[" * 200_000, "too deep", id="nesting"),
        pytest.param("invoices", "x" * 1_000_000, "over 1 MB", id="size"),
    ],
)
def test_error_names_its_line_and_cause(read, old, new, error):
    file = read(CLEAN.replace(old, new))
    assert file.job is None
    assert error in file.errors[0]
    assert "hunter2" not in file.errors[0]


def test_other_encoding_is_named(read):
    assert "save it as UTF-8" in read(CLEAN.encode("utf-16")).errors[0]


def test_name_in_another_encoding_is_a_broken_file(tmp_path):
    with suppress(OSError):  # macOS allows no such name
        (tmp_path / os.fsdecode(b"caf\xe9.md")).write_text(CLEAN)
    for file in JobFiles(tmp_path):
        assert (file.name, file.job) == ("caf?", None)
        assert "rename it" in file.errors[0]


def test_defaults_that_depend_on_the_job(read):
    assert read(CLEAN.replace("timeout: 4m30s", "claude: ./wrap")).job.claude == "/srv/shop/./wrap"
    assert read("---\ntype: shell\nwatch: src\n---\ntsc").job.max_failures == 0
    assert read("---\ntype: shell\nevery: 1h\n---\ntsc").job.max_failures == 3


def test_unknown_field_only_warns(read):
    file = read(CLEAN.replace("timeout: 4m30s", "author: shop"))
    assert file.job
    assert ":5: warning: there is no field `author`" in file.warnings[0]


@pytest.mark.parametrize("text", [CLEAN, "\ufeff" + CLEAN.replace("\n", "\r\n")])
def test_edit_and_its_undoing_leave_every_byte(read, tmp_path, text):
    path, files = read(text).path, JobFiles(tmp_path)
    assert files.update("j", {"enabled": False, "schedule": "@daily"}).valid().enabled is False
    assert 'schedule: "@daily"  # before the shop opens' in path.read_text()
    files.update("j", {"enabled": None, "schedule": "15 7 * * mon"})
    assert path.read_bytes() == text.encode()


def test_what_is_written_reads_back_as_text(tmp_path):
    files, awkward = JobFiles(tmp_path), 'a: "b"\n---\n# c \u2028 \x85\xa0😀'
    job = files.create("j", {"workdir": "/w", "description": awkward}, "---\nbody").valid()
    assert (job.description, job.prompt) == (awkward, "---\nbody")
    for name, error in ("j", "exists already"), ("../k", "cannot name"):
        with pytest.raises(UserError, match=error):
            files.create(name, {"workdir": "/w"}, "other")
