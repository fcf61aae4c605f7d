"""`--tasks`: one item for each run, ticked only by us."""

import pytest

from tests.rig.api import say
from tests.rig.repo import ALLOWED, turn

LIST = (
    "# Plan\r\n\r\n- [ ] first\r\n  with a detail\r\n- [ ] second\r\n```\r\n- [ ] code\r\n```\r\n"
)
BOTH_DONE = LIST.replace("[ ] first", "[x] first").replace("[ ] second", "[x] second")
FLAGS = "--name", "j", "--tasks", "TODO.md", "--driver", "print", *ALLOWED


def night(cron, *flags):
    return cron.loop("restart", "0", "go", *FLAGS, *flags).wait()


def read(path):
    return path.read_bytes().decode()


def write(home, text):
    (path := home.project / "TODO.md").write_bytes(text.encode())
    return path


def test_each_tick_is_in_its_runs_commit(repo, cron, api, home):
    todo = write(home, LIST)
    repo.commit({})
    api.replies = [
        *turn("touch one; sed -i 's/\\[ \\] second/[x] second/' TODO.md"),
        *turn("touch two"),
    ]
    loop = night(cron, "--worktree")
    assert (loop.outcomes, "no task is left in TODO.md" in loop.err) == (["ok", "ok"], True)
    assert "- [ ] first\n  with a detail\n\n" in api.prompts[0]
    assert "second" not in api.prompts[0]
    assert "are open again" in loop.runs[0]["warnings"][0]
    assert repo.sh("git show claude-cron/j~:TODO.md | grep -c '\\[x\\]'") == "1"
    assert (read(repo.worktree() / "TODO.md"), read(todo)) == (BOTH_DONE, LIST)

    assert "Its task is open again: first" in cron("reject", 1).out
    api.replies = turn("touch again")
    assert night(cron, "--worktree").outcomes == ["ok"]
    assert "- [ ] first" in api.prompts[-1]
    cron("accept", "j")
    assert (read(todo), repo.sh("git status --porcelain")) == (BOTH_DONE, "")
    assert [run["cause"] for run in cron.history()[-1:]] == ["finished"]
    assert (night(cron, "--worktree").status, cron.history()[-1]["cause"]) == (0, "no_tasks")

    write(home, BOTH_DONE.replace("[x] second", "[ ] second"))
    api.replies = turn("touch anew")
    assert night(cron, "--worktree").outcomes == ["ok"]


@pytest.mark.parametrize("kind", ["untracked", "ignored", "edited", "staged", "committed later"])
def test_an_uncommitted_list_works_through_to_accept(repo, cron, api, home, kind):
    if kind == "ignored":
        repo.commit({".gitignore": "TODO.md\n"})
    elif kind != "untracked":
        write(home, LIST.replace("- [ ] second\r\n", ""))
        repo.commit({})
    todo = write(home, LIST)
    if kind == "staged":
        repo.sh("git add TODO.md")
    before = repo.users_state()
    api.replies = [*turn("touch one"), *turn("touch two")]
    assert night(cron, "--worktree").outcomes == ["ok", "ok"]
    assert repo.users_state() == before
    assert "Tasks: 2 done" in cron("review").out
    if kind == "committed later":
        repo.commit({})
    assert cron("accept", "j").status == 0
    assert (read(todo), (repo.path / "two").exists()) == (BOTH_DONE, True)
    assert ("TODO.md" in repo.files("main")) == (kind not in ("untracked", "ignored"))


@pytest.mark.parametrize("where", ["worktree", "checkout", "no git"])
def test_two_failed_runs_block_a_task_and_count_as_one_failure(request, cron, api, home, where):
    if where != "no git":
        request.getfixturevalue("repo")
    todo = write(home, LIST)
    tick_only = "sed -i 's/\\[ \\] first/[x] first/' TODO.md; true"
    api.replies = [say("Nothing to do"), *turn(tick_only), *turn("touch two")]
    flags = ["--worktree"] if where == "worktree" else []
    loop = night(cron, *flags, "--max-failures", 2, "--max-idle", 1)
    assert [run["cause"] for run in loop.runs] == ["no_change", "no_change", "finished"]
    if where == "worktree":
        assert "blocked: first: it changed nothing" in cron("review").out
        cron("accept", "j")
    blocked = "[!] first (blocked: it changed nothing for its task, and said: Did it)"
    assert read(todo) == BOTH_DONE.replace("[x] first", blocked)
    cron("report", "--html", "../page.html")
    assert "1 done, 1 blocked" in (home.path / "page.html").read_text()


def test_a_task_is_ticked_only_if_the_check_passes(cron, api, home):
    todo = write(home, LIST)
    api.replies = [*turn("touch one"), *turn("touch two")]
    loop = night(cron, "--verify", "false", "--max-failures", 1)
    assert (loop.outcomes, "1 failure in a row" in loop.err) == (["failed", "failed"], True)
    assert read(todo).count("[x]") == 0


@pytest.mark.parametrize(
    ("content", "said"), [(None, "cannot read"), (b"just prose", "no tasks"), (b"\xff", "UTF-8")]
)
def test_a_bad_list_is_refused_at_the_start(cron, home, content, said):
    if content:
        (home.project / "TODO.md").write_bytes(content)
    done = night(cron)
    assert (done.status, said in done.err) == (2, True)
