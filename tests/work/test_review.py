"""`review`, `diff`, `reject` and `accept`."""

import json
import time
from contextlib import closing

import pytest

from claude_cron.store.store import Store
from tests.rig.user import eventually


@pytest.fixture
def night(repo):
    """IDs 1, 3 and 4 are kept, and 4 builds on 3."""
    repo.run("echo b >b.txt; echo Add b", verify="test ! -e bad")
    repo.run("touch bad; echo Spoil it", verify="test ! -e bad")
    repo.run("echo c >c.txt; echo Add c", verify="test ! -e bad")
    repo.run("echo c2 >c.txt; echo Change c", verify="test ! -e bad")
    return repo


def test_review_lists_what_was_kept_and_what_was_set_aside(night, cron):
    lines = cron("review").out.splitlines()
    assert lines[0] == "j in ~/project: 3 commits on claude-cron/j, for main"
    assert lines[2].split() == ["ID", "WHEN", "WORK", "CHANGES", "CHECK", "SUMMARY"]
    assert " ".join(lines[3].split()[2:]) == "kept 1 file +1 −0 passed Add b"
    assert "set aside  1 file +0 −0  failed  `verify` failed" in lines[4]
    assert "has had no worktree; these have: j" in cron("review", "k").err


def test_diff_is_a_patch_that_applies(night, cron):
    night.write("../b.patch", cron("diff", 1).out)
    night.sh("git apply ~/b.patch")
    assert (night.path / "b.txt").read_text() == "b\n"
    assert "refs/claude-cron/j/2" in cron("diff", 2).err
    for label, said in ("9", "no run 9"), ("x", "is no ID"), ("1.2", "changed nothing"):
        done = cron("diff", label)
        assert (done.status, said in done.err) == (2, True)


def test_reject_takes_a_run_off_the_branch_recoverably(night, cron):
    done = cron("reject", 1, "--because", "not needed")
    assert (done.status, "The check passes without it" in done.out) == (0, True)
    assert night.subjects() == ["Add c", "Change c"]
    assert night.sh("git status --porcelain; ls", night.worktree()) == "a.txt\nc.txt"
    assert night.subjects("main..claude-cron/j/1") == ["Add b"]
    assert "is not on the branch (rejected)" in cron("reject", 1).err
    assert "is not on the branch (set aside)" in cron("reject", 2).err
    assert (cron("reject", 4).status, night.subjects()) == (0, ["Add c"])
    cron("reject", 3)
    assert not night.worktree().exists()


def test_reject_says_when_the_check_fails_without_the_work(repo, cron):
    check = "test ! -e user -o -e library"
    repo.run("touch library", verify=check)
    repo.run("touch user", verify=check)
    done = cron("reject", 1)
    assert (done.status, "Without it, `verify` failed" in done.out) == (1, True)


def test_a_reject_that_would_conflict_or_overwrite_an_edit_changes_nothing(night, cron):
    night.sh("echo mine >>b.txt", night.worktree())
    before = night.sh("git for-each-ref; git diff", night.worktree()), night.review()
    for run, said in (3, "other changes to c.txt"), (1, "uncommitted changes to b.txt"):
        done = cron("reject", run)
        assert (done.status, said in done.err) == (1, True)
    assert (night.sh("git for-each-ref; git diff", night.worktree()), night.review()) == before


def test_accept_brings_the_branch_in_and_leaves_no_folder(night, cron):
    night.sh("echo staged >>a.txt; git add a.txt; echo mine >notes.txt")
    assert cron("accept", "j").out == "Brought 3 commits into main\n"
    assert night.subjects("main") == ["first", "Add b", "Add c", "Change c"]
    assert night.sh("git status --porcelain") == "M  a.txt\n?? notes.txt"
    assert night.refs() == ["refs/claude-cron/j/2", "refs/heads/main"]
    assert not (night.path / ".claude").exists()
    assert "No work awaits review" in cron("review").out
    assert "`git revert` undoes it" in cron("reject", 1).err
    assert "+c2" in cron("diff", 4).out


def test_accept_merges_into_a_base_that_has_moved_and_is_not_checked_out(night, cron):
    night.commit({"later.txt": "x\n"})
    night.sh("git switch -qc feature")
    before = night.users_state()
    assert "that the check has not seen" in cron("accept", "j").out
    assert {"later.txt", "c.txt"} <= set(night.files("main"))
    assert night.users_state() == before


def test_accept_elsewhere_needs_into(night, cron):
    night.sh("git switch -qc feature")
    assert "there is no branch nope" in cron("accept", "j", "--into", "nope").err
    assert cron("accept", "j", "--into", "feature").status == 0
    assert ((night.path / "c.txt").exists(), "c.txt" in night.files("main")) == (True, False)


def test_work_from_a_detached_head_needs_into(repo, cron):
    repo.sh("git switch -q --detach")
    repo.run("touch b")
    repo.sh("git switch -q main")
    assert "--into" in cron("accept", "j").err
    assert cron("accept", "j", "--into", "main").status == 0


@pytest.mark.parametrize(
    ("obstacle", "said"),
    [
        ("echo other >b.txt; git add .; git commit -qm other", "conflicts with other changes"),
        ("echo mine >b.txt", "overwrite your changes to b.txt"),
        ("mkdir b.txt; echo mine >b.txt/x", "overwrite your changes to b.txt"),
        ("echo mine >b.txt; echo b.txt >>.git/info/exclude", "b.txt"),
        ("git switch -q --detach", "detached HEAD"),
        (
            "git switch -qc x; touch x; git add x; git commit -qm x; git switch -q main; "
            "git merge -q --no-ff --no-commit x",
            "unfinished merge",
        ),
    ],
)
def test_an_accept_that_meets_an_obstacle_changes_nothing(night, cron, obstacle, said):
    night.sh(obstacle)
    before = night.users_state(), night.sh("git for-each-ref")
    done = cron("accept", "j")
    assert (done.status, said in done.err) == (1, True)
    assert (night.users_state(), night.sh("git for-each-ref")) == before


def test_uncommitted_edits_keep_the_worktree_in_place(night, cron):
    night.sh("echo mine >notes.txt", night.worktree())
    assert "stays" in cron("accept", "j").out
    assert (night.worktree() / "notes.txt").exists()


@pytest.mark.parametrize("command", [["accept", "j"], ["reject", "2"]])
def test_they_wait_for_a_run_that_is_under_way_even_back_to_back(repo, cron, home, command):
    pause = "test ! -e 1 || { touch ~/there; until test -e ~/go; do sleep 0.05; done; }"
    script = f"{pause}; touch $EXECUTION_ID; echo run $EXECUTION_ID"
    cron.job("j", script, worktree=True, every=0)
    cron.daemon()
    eventually((home.path / "there").exists)
    waiting = cron.start(*command)
    waiting.expect(lambda: "waiting for the run of j" in waiting.err)
    assert repo.subjects("main") == ["first"]
    home.write("go", "")
    assert waiting.wait().status == 0
    eventually(lambda: len(cron.outcomes()) > 4)
    assert set(cron.outcomes()) == {"ok"}
    if command[0] == "accept":
        assert repo.subjects("main") == ["first", "run 1", "run 2"]
    else:
        assert repo.subjects()[:2] == ["run 1", "run 3"]


def test_work_that_awaits_review_outlasts_the_retention_period_and_its_job(night, cron, home):
    assert "Its worktree stays" in cron("rm", "j").out
    with closing((store := Store(home.config / "cron")).db):
        store.prune(time.time() + 1)
    assert [work["id"] for work in night.review()["kept"]] == ["1", "3", "4"]
    assert "The check passes" in cron("reject", 1).out
    assert cron("accept", "j").status == 0


def test_the_report_has_the_diffs_as_text(repo, cron):
    repo.commit({"score": "1\n"})
    repo.run("echo 2 >score; echo '<script>x</script>' >'<b>.html'", maximize="cat score")
    repo.run("echo 0 >score", maximize="cat score")
    assert "j: 1 kept, 1 set aside" in cron("report").out
    assert "2 files +2 −1" in cron("report").out
    (work,) = json.loads(cron("report", "--json").out)["work"]
    assert [each["metric"] for each in work["work"]] == [2, 0]
    cron("report", "--html", "../page.html")
    page = (repo.path.parent / "page.html").read_text()
    assert ("<script>" in page, "+&lt;script&gt;" in page) == (False, True)
    assert page.count("<circle") == 2


def test_accept_brings_only_what_was_reviewed(repo, cron):
    repo.commit({"dropped.txt": "x\n"})
    repo.run("touch b; echo Add b")
    repo.sh("git reset -q --hard HEAD~")
    assert cron("accept", "j").status == 0
    assert (repo.subjects("main"), repo.worktree().exists()) == (["first", "Add b"], False)
    assert "(accepted)" in cron("reject", 1).err


def test_accept_leaves_a_branch_that_another_worktree_is_rebasing(night, cron):
    night.sh("git switch -qc feature; git worktree add -q ../other main")
    night.sh("git -C ../other rebase -q --root --exec false; true")
    done = cron("accept", "j")
    assert (done.status, "is rebasing" in done.err, night.subjects("main")) == (1, True, ["first"])


def test_work_that_the_user_has_squashed_does_not_come_back(night, cron):
    night.sh("git merge -q --squash claude-cron/j; git commit -qm squashed")
    assert night.review()["kept"] == []
    night.commit({"c.txt": "edited\n"})
    assert (night.review()["own_commits"], night.run("cat c.txt")["answer"]) == ([], "edited")
    assert "Change c" in night.sh("git log --all --format=%s")


def test_a_hook_may_add_to_the_message(repo, cron):
    repo.hook("commit-msg", "printf '\\nRefs: ABC-1\\n' >>$1")
    for name in "bc":
        repo.run(f"touch {name}")
    assert [cron("reject", run).status for run in (1, 2)] == [0, 0]


def test_an_edit_during_the_check_of_reject_stays(repo, cron, home):
    check = f"touch dropping; test ! -e ~/edit || echo mine >>{repo.worktree()}/a.txt"
    for name in "bc":
        repo.run(f"touch {name}", verify=check)
    home.write("edit", "")
    cron("reject", 1)
    assert repo.sh("git status --porcelain", repo.worktree()) == " M a.txt"


def test_a_job_whose_checkout_is_gone_or_has_moved(repo, cron, home):
    repo.sh("git worktree add -q ../linked")
    repo.run("touch b; echo Add b", workdir=str(home.path / "linked"))
    repo.sh("git worktree remove ../linked")
    assert len(repo.review()["kept"]) == 1
    repo.path = repo.path.rename(home.path / "moved")
    home.project.mkdir()
    assert "is gone" in cron("review", "j").err
    assert repo.run("cp b c; echo Add c", workdir=str(repo.path))["work"] == "kept"
    assert repo.subjects() == ["Add b", "Add c"]
