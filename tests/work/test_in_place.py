"""Without a worktree we only look."""

import pytest

from tests.rig.user import eventually


def run(repo, script, **fields):
    return repo.run(script, worktree=False, **fields)


def test_only_the_runs_own_changes_count_and_nothing_is_written(repo, cron):
    repo.sh("echo mine >>a.txt; echo notes >notes.txt")
    inside = "find .git -type f | sort | xargs cat | cksum"
    before = repo.sh(inside)
    done = run(repo, "echo two >>a.txt; mkdir d; seq 3 >d/b.txt", verify="touch dropping")
    files = [(each["path"], each["added"]) for each in done["changes"]["files"]]
    assert (files, done["work"], done["warnings"]) == ([("a.txt", 1), ("d/b.txt", 3)], None, [])
    assert repo.sh(inside) == before
    assert "2 files +4 −0" in cron("history").out
    assert "@@ -1,2 +1,3 @@\n one\n mine\n+two" in cron("diff", 1).out
    assert "had no worktree" in cron("reject", 1).err


@pytest.mark.parametrize("worktree", [False, True])
def test_what_a_file_target_writes_is_not_laid_to_a_run(repo, worktree):
    fields = {"notify": {"file": "told.md"}, "worktree": worktree}
    done = repo.run(f"echo late >>{repo.path}/told.md", **fields)
    assert (done["changes"]["file_count"], done["warnings"]) == (0, [])


def test_commits_are_on_record(repo):
    changes = run(repo, "echo two >>a.txt; git commit -qam two")["changes"]
    assert (changes["commits"], changes["added"]) == ([repo.sh("git rev-parse HEAD")], 1)


def test_a_failed_run_that_has_left_edits_says_so(repo, web):
    done = run(repo, "echo two >>a.txt; false", notify={"webhook": web.url})
    assert done["warnings"] == [f"its changes are still in {repo.path}: 1 file +1 −0"]
    assert eventually(lambda: web.posts)[0].json["changes"]["added"] == 1
    assert run(repo, "false")["warnings"] == []


def test_a_large_file_is_counted_without_being_read_and_no_env_file_is_stored(repo, cron):
    repo.sh("truncate -s 20G huge; truncate -s 20G other")
    changes = run(repo, "echo x >>huge; echo KEY=hush >.env.local")["changes"]
    assert [(each["path"], each["added"]) for each in changes["files"]] == [
        (".env.local", 1),
        ("huge", None),
    ]
    assert "hush" not in cron("diff", 1).out


def test_outside_a_repository_before_a_commit_and_with_a_broken_git(cron, home):
    cron.job("j", "date +%N >x")
    assert cron.execute("j")["changes"] is None
    home.shell("git init -q")
    assert cron.execute("j")["changes"]["file_count"] == 1
    home.write("bin/git", "#!/bin/sh\nexit 128\n", 0o755)
    done = cron.execute("j")
    assert (done["outcome"], done["changes"], done["warnings"]) == ("ok", None, [])


def test_two_live_jobs_in_one_checkout_are_told(repo, cron):
    cron.job("other", "sleep 999")
    cron.job("apart", "sleep 999", worktree=True)
    for name in "other", "apart":
        cron.start("exec", name)
    eventually(lambda: repo.worktree("apart").exists() and len(cron.records()) == 2)
    (warning,) = run(repo, "true")["warnings"]
    assert f"shares {repo.path} with other," in warning


@pytest.mark.parametrize("worktree", [False, True])
def test_back_to_back_runs_that_change_nothing_end_after_three(repo, cron, worktree):
    script = "test $EXECUTION_ID != 3 || touch new"
    cron.job("j", script, every=0, worktree=worktree, verify="date +%N >coverage")
    daemon = cron.daemon()
    daemon.expect(lambda: "3 runs in a row changed nothing (`max_idle`)" in daemon.err)
    assert cron.outcomes() == ["ok"] * 6


def test_max_idle_outside_a_repository_and_with_our_output_in_the_folder(cron, home):
    with (home.project / "night.log").open("w") as log:
        flags = "--driver", "print", "--max-idle", 2
        loop = cron.loop("restart", "0.1", "go", *flags, stderr=log).wait()
    assert loop.outcomes == ["ok", "ok"]


def test_new_files_are_seen_though_git_would_not_show_them(repo):
    repo.sh("git config status.showUntrackedFiles no; mkdir build")
    assert run(repo, "touch new")["changes"]["file_count"] == 1
    ignored = {"workdir": str(repo.path / "build")}
    assert run(repo, "touch one", **ignored)["changes"] is None
    assert run(repo, "touch two", max_idle=1, **ignored)["changes"]["file_count"] == 1
