"""Globs, hook filters, chains and schedules, without a daemon."""

import re
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from claude_cron.claude.user_hooks import is_out_of_reach, read_event
from claude_cron.model import front_matter
from claude_cron.model.chains import broken_chains
from claude_cron.model.folding import EXACT
from claude_cron.model.globs import Glob, Globs, translate
from claude_cron.model.holidays import holiday_at
from claude_cron.model.job_file import read_job
from claude_cron.model.outcome import Cause
from claude_cron.model.policy import retry_wait, will_retry
from claude_cron.model.run import Run
from claude_cron.system.spelling import folding_at


def reading(**fields):
    return read_job("a", front_matter.write({"type": "shell", **fields}, "true"))


def at(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("globs", "inside", "outside"),
    [
        (["src/**/*.ts"], "src/a.ts src/x/y/.a.ts", "a.ts src/a.tsx src/x/node_modules/a.ts"),
        (["*.{c,h}"], "a.c b.h", "x/a.c a.o"),
        (["**"], "a x/y .github/a", ".git/HEAD x/node_modules/a"),
        (["**"], "a.DS_Store _a", ".DS_Store x/.DS_Store x/._a.ts Thumbs.db x/desktop.ini"),
        (["**/.DS_Store"], "x/.DS_Store", "x/._a"),
        (["notes"], "notes notes/a/b", "notes2 notes/.git/a"),
        ([".git/HEAD", "**/node_modules/*"], ".git/HEAD x/node_modules/a", ".git/index"),
        (["**/[a-c]?", "!out", "!**/c1"], "a1 x/b2", "d1 out/a1 x/c1"),
        ([r"app/\[id]/*"], "app/[id]/a", "app/i/a"),
    ],
)
def test_globs(globs, inside, outside):
    compiled = Globs(globs, "/no/such (folder)")
    paths = f"{inside} {outside}".split()
    found = [each for each in paths if compiled.matches(f"/no/such (folder)/{each}", folding_at)]
    assert found == inside.split()


@given(
    st.lists(st.sampled_from([*"ab/*?{},", "**", "**/", "[ab]", "[!a]", "{a,b/*}", "\\*"])),
    st.lists(st.text("ab*,", min_size=1, max_size=3), min_size=1, max_size=3),
    st.booleans(),
)
@settings(max_examples=500)
def test_a_glob_matches_what_its_regular_expression_does(tokens, names, with_contents):
    glob, path = "*" + "".join(tokens[:6]), "/".join(names)
    pattern = translate(glob) + ("(?:/.*)?" if with_contents else "")
    is_match = Glob("/root", glob, with_contents, ()).matches(f"/root/{path}", EXACT)
    assert is_match == bool(re.fullmatch(pattern, path))


@pytest.mark.parametrize(
    ("glob", "stem"),
    [("*a" * 30 + "b", "a" * 200), ("{a,a}" * 60 + "b", "a" * 60), ("**/" * 30 + "b", "a/" * 99)],
)
def test_a_glob_that_would_never_end_as_a_regular_expression(glob, stem):
    globs = Globs([glob], "/no/such")
    assert [globs.matches(f"/no/such/{stem}{end}", folding_at) for end in "bc"] == [True, False]


@pytest.mark.parametrize(
    ("hook", "passes", "fails"),
    [
        ({"tools": ["Edit"]}, {"tool_name": "Edit"}, {"tool_name": "NotebookEdit"}),
        ({"matcher": "Edit"}, {"tool_name": "NotebookEdit"}, {"tool_name": "Bash"}),
        ({"path": r"\.ts$"}, {"tool_input": {"file_path": "a.ts"}}, {"file_path": "a.tsx"}),
        ({"event": "SessionStart", "source": "clear"}, {"source": "clear"}, {"source": "resume"}),
        ({"event": "SubagentStop", "agents": "x"}, {"agent_type": "x"}, {"agent_type": "y"}),
    ],
)
def test_a_hook_filter_fails_without_its_field(hook, passes, fails):
    hook = reading(hook={"event": "PostToolUse"} | hook).job.hook
    verdicts = [hook.matches(read_event(hook.event, each, 0)) for each in (passes, fails, {})]
    assert verdicts == [True, False, False]
    assert not hook.matches(read_event("Stop", passes, 0))


@pytest.mark.parametrize(
    ("cwd", "tool_input", "heard"),
    [
        ("other", {"file_path": "{}/shop/new/a.css"}, True),
        ("other", {"file_path": "{}/alias/a.css"}, True),
        ("other", {"file_path": "../shop/a.css"}, True),
        ("other", {"command": "ls"}, True),
        ("shop", {"file_path": "{}/other/y.css"}, False),
        ("shop", {"file_path": "{}/shop2/y.css"}, False),
        ("shop", {"file_path": "{}/shop/../other/y.css"}, False),
        ("shop", {"file_path": "{}/shop/out/y.css"}, False),
        ("shop", {"file_path": "{}/shop/out/../y.css"}, False),
        ("shop", {"file_path": "{}/other/link.css"}, False),
        ("shop", {"file_path": "{}/shop/\0"}, False),
        ("shop", {"notebook_path": "{}/other/y.ipynb"}, False),
        ("other", {"file_path": "y.css"}, False),
    ],
)
def test_a_hook_keeps_to_a_stated_workdir(tmp_path, cwd, tool_input, heard):
    for folder in "shop", "other":
        (tmp_path / folder).mkdir()
    for link, target in ("alias", "shop"), ("shop/out", "other"), ("other/link.css", "shop/a.css"):
        (tmp_path / link).symlink_to(tmp_path / target)
    tool_input = {key: value.format(tmp_path) for key, value in tool_input.items()}
    event = read_event("PostToolUse", {"cwd": str(tmp_path / cwd), "tool_input": tool_input}, 0)
    for workdir in tmp_path / "shop", tmp_path / "alias":
        job = reading(hook="PostToolUse", workdir=str(workdir)).job
        assert is_out_of_reach(job, event) != heard
    anywhere = {"event": "PostToolUse", "anywhere": True}
    for fields in {"hook": "PostToolUse"}, {"hook": anywhere, "workdir": str(tmp_path / "shop")}:
        assert not is_out_of_reach(reading(**fields).job, event)


def test_a_payload_names_no_variable_of_its_own():
    assert read_event("Stop", {"path": "/x", "LD_PRELOAD": "x"}, 0).keys() == {"event", "timestamp"}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"hook": "Save"}, "not one of SessionStart"),
        ({"hook": {"event": "Stop", "tool": "Edit"}}, "has `tool`, but it takes"),
        ({"hook": {"event": "Stop", "path": "a"}}, "no Stop event can pass"),
        ({"hook": {"event": "PreToolUse", "path": "("}}, "cannot read the pattern '('"),
        ({"watch": "[z-a]"}, "cannot read the pattern '[z-a]'"),
        ({"watch": "!a"}, "only leaves files out"),
        ({"watch": "a", "debounce": "soon"}, "not a duration"),
        ({"debounce": "1s"}, "`debounce` needs"),
        ({"start": "1s"}, "`start` needs `every`"),
    ],
)
def test_bad_fields_are_named(fields, message):
    (error,) = reading(**fields).errors
    assert message in error.message


def test_broken_chains():
    parents = {"a": ("b",), "b": ("a",), "c": ("c",), "d": ("gone",), "e": ("a",), "f": ()}
    assert sorted(broken_chains(parents)) == ["a", "b", "c", "d"]


def test_a_plus_needs_both_days():
    timetable = reading(schedule="0 0 13 * +fri", timezone="UTC").job.timetable
    assert timetable.after(at(2027, 1, 1), 0) == at(2027, 8, 13)
    assert timetable.words.endswith("if it's on Friday")


def test_an_interval_counts_from_its_start():
    timetable = reading(every="1h", start="2027-03-01 06:30", timezone="UTC").job.timetable
    assert timetable.after(at(2027, 1, 1), at(2027, 1, 1)) == at(2027, 3, 1, 6, 30)
    assert timetable.after(at(2027, 3, 2), at(2027, 1, 1)) == at(2027, 3, 2, 0, 30)


def test_holidays_are_in_the_jobs_zone():
    job = reading(skip_holidays="us", timezone="America/Los_Angeles").job
    assert holiday_at(job, at(2028, 7, 5, 3)) == "Independence Day"
    assert holiday_at(job, at(2028, 7, 4, 3)) is None


def test_retry_settings():
    job = reading(retries=9, retry_backoff="linear", retry_max_delay=17, retry_on="timeout").job
    assert [retry_wait(job, attempt) for attempt in (1, 3, 4)] == [5, 15, 17]
    runs = (Run(job="a", started_at=0, trigger="watch", outcome=c.outcome, cause=c) for c in Cause)
    assert {run.outcome for run in runs if will_retry(job, run)} == {"timeout"}
