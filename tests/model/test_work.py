"""Task lists, metrics, the scripts of a check, and flags for review."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from claude_cron.model.changes import Changes, FileChange
from claude_cron.model.metric import last_number
from claude_cron.model.review_flags import review_flags
from claude_cron.model.shell_words import scripts_run_by
from claude_cron.model.task_list import Box, Mark, TaskId, TaskList, merge_lists
from claude_cron.workspace.worktree import worktree_name

DONE = Mark(Box.DONE)


def titles(todo):
    return [task.id.title for task in todo.open_tasks()]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\ufeff- [ ] a\r\n* [ ] b  \r+ [\xa0] c\n1. [ ] d\n2) [X] e\n", ["a", "b", "c", "d"]),
        ("- []\ta\n-[ ] b\n- [ ]\n- [link](x)\n", ["a", "b"]),
        ("~~~\n- [ ] a\n```\n- [ ] b\n~~~\n- [ ] c", ["c"]),
        ("````md\n```\n- [ ] a\n```\n````\n- [ ] b", ["b"]),
        ("- [ ] a\n  ```\n  - [ ] b\n  ```\n- [ ] c ```x```\n", ["a", "c ```x```"]),
        ("<!--\n- [ ] a\n-->\n<!-- b -->\n- [ ] c", ["c"]),
        ("- [!] a (blocked: why)\n  - [ ] b\n- [x] c\n\t- [ ] d", ["d"]),
    ],
)
def test_open_tasks(text, expected):
    assert titles(TaskList(text)) == expected


def test_a_task_comes_and_goes_with_its_indented_lines():
    todo = TaskList("- [ ] a\n  more\n\n  - [ ] part\n\ntext\n- [ ] a\n")
    assert todo.in_full(todo.tasks[0]) == "- [ ] a\n  more\n\n  - [ ] part"
    after = todo.with_results({TaskId("a"): DONE})
    assert [task.id for task in after.open_tasks()] == [TaskId("a", 1)]


LINES = st.sampled_from(
    ["- [ ] a", "  * [ ] b ", "- [x] a", "- [] c", "text", "```", "", "\t- [ ] é"]
)


@given(st.lists(LINES), st.sampled_from(["\n", "\r\n", "\r"]), st.text(max_size=20))
def test_blocking_every_task_keeps_the_tasks_and_their_lines(lines, end, reason):
    todo = TaskList(end.join(lines))
    after = todo.with_results(dict.fromkeys(todo.marks, Mark(Box.BLOCKED, reason)))
    assert (after.open_tasks(), list(after.marks)) == ([], list(todo.marks))
    assert after.text.count(end) == todo.text.count(end)
    assert after.with_marks(todo.marks).text.replace("[ ]", "[]") == todo.text.replace("[ ]", "[]")


def test_lists_merge_by_their_marks_alone():
    base, ours = "- [ ] a\n- [ ] b\n", "- [x] a\n- [ ] new\n- [ ] b\n"
    assert merge_lists(base, ours, "- [ ] a\n- [x] b\n") == "- [x] a\n- [ ] new\n- [x] b\n"
    assert merge_lists(base, ours, "- [ ] a\n- [x] b\n- [ ] theirs\n") is None


@pytest.mark.parametrize(
    ("output", "number"),
    [
        ("TOTAL 120 10 92%\n", 92),
        ("\x1b[32m1,234.5\x1b[0m ms", 1234.5),
        ("3,4", 4),
        ("loss=-1.5e-3 on run_7 of py311", -0.0015),
        ("took 3-4s", 4),
        ("10%\r55%\r.5", 0.5),
        ("it is 7.", 7),
        ("nothing", None),
        ("1e999", None),
    ],
)
def test_the_last_number(output, number):
    assert last_number(output, has_succeeded=True) == number


def test_a_command_that_fails_counts_only_with_a_bare_number():
    assert (last_number("0\n", False), last_number("error in line 3", False)) == (0, None)


@pytest.mark.parametrize(
    ("line", "scripts"),
    [
        ("pytest -q tests/a.py && make test", []),
        ("./check.sh 2>&1 | tail -1", ["check.sh"]),
        ("CI=1 timeout 10m bash -euo pipefail 'my check.sh' x", ["my check.sh"]),
        ("cd web && node run.js\n. ./env.sh", ["web/run.js", "web/env.sh"]),
        ("uv run python -W error tools/check.py; python -m pytest", ["tools/check.py"]),
        ("bash -lc 'scripts/test && sh b.sh'", ["scripts/test", "b.sh"]),
        ("(cd sub && true) && ./check.sh>out/log", ["check.sh"]),
        ("sh $SCRIPT; echo 'open", []),
    ],
)
def test_the_scripts_that_a_check_runs(line, scripts):
    assert scripts_run_by(line) == scripts


@pytest.mark.parametrize(
    ("patch", "flag"),
    [
        ("-def test_a():\n+def test_a(tmp_path):\n+def test_b():", None),
        ("-  it('adds', () => {", "removes 1 test: adds"),
        ("-func TestA(t *testing.T) {", "removes 1 test: TestA"),
        ("-  it('adds', f)\n+  it.skip('adds', f)", "adds 1 mark that can skip tests"),
        ("+#[ignore]\n+\tt.Skip()", "adds 2 marks that can skip tests"),
        ("-@pytest.mark.skip", None),
    ],
)
def test_flags(patch, flag):
    assert review_flags([], patch) == ([flag] if flag else [])


def test_a_file_that_two_runs_change_counts_once():
    first = Changes.of([FileChange("a", "A", 30, 0), FileChange("b", "M")])
    assert first.followed_by(Changes.of([FileChange("a", "M", 1, 2)])).words == "2 files +31 −2"


@pytest.mark.parametrize("name", ["restart:add", "a..b", "x.lock", "-x", "é", "a b", "n" * 200])
def test_a_name_that_git_would_refuse_gets_a_unique_one(name):
    one, other = (worktree_name(name, key) for key in ("loop/1", "loop/2"))
    assert one != other
    assert worktree_name(one, "any") == one
