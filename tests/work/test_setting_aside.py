"""Work that does not pass is saved whole, before the worktree returns to where it began."""

import os
import signal

import pytest

from tests.rig.user import eventually

SECRET = "s3cr3t-0123456789abcdef"


@pytest.fixture
def repo(repo):
    """With work that awaits review, so that the worktree stays to be looked at."""
    repo.commit({".worktreeinclude": ".env\n", "dir/inner.txt": "i\n"})
    repo.write(".env", f"API_TOKEN={SECRET}\n")
    repo.run("echo kept >kept.txt")
    return repo


def state(repo):
    return repo.sh("git status --porcelain --branch; git rev-parse HEAD; ls -A", repo.worktree())


def private(repo, run):
    return repo.path / f".git/claude-cron/j/private/{run['id']}"


def is_under_a_ref(repo, text):
    return text in repo.sh("git log --all -p --format=%B")


def test_all_is_saved_with_the_runs_commits_and_ignored_files_stay(repo):
    script = "echo 2 >>a.txt; git commit -qam mine; rm kept.txt; echo n >new.txt; echo l >x.log"
    run = repo.run(script, verify="test ! -e new.txt")
    assert (run["cause"], run["work"], run["changes"]["file_count"]) == ("verify", "set_aside", 3)
    assert repo.subjects("claude-cron/j..claude-cron/j/2")[0] == "mine"
    assert {"new.txt", "kept.txt"} & set(repo.files("claude-cron/j/2")) == {"new.txt"}
    assert repo.sh("git status --porcelain --ignored", repo.worktree()) == "!! .env\n!! x.log"
    assert len(repo.subjects()) == 1
    assert "+n" in repo.cron("diff", 2).out


@pytest.mark.parametrize(
    "mischief",
    [
        "git switch -qc side; echo precious >n; git add n; git commit -qm n",
        "git switch -q --detach; echo precious >n; git add n; git commit -qm n; git switch -q -",
        "rm .git; echo precious >n",
        "rm .git; git init -q; echo precious >n",
        "rm a.txt; mkdir a.txt; echo precious >a.txt/n",
        "rm -r dir; echo precious >dir",
        "rm -r dir; ln -s .. dir; echo precious >n",
        "echo precious >n; echo n >>.gitignore",
        "echo precious >n; touch $(git rev-parse --git-dir)/index.lock",
        "echo precious >n; chmod +x a.txt; git add -N n",
        "git switch -qc side; echo 1 >a.txt; git commit -qam 1; git switch -q -; "
        "echo precious >a.txt; git commit -qam 2; git merge side",
        "echo precious >a.txt; git commit -qam 1; echo 2 >a.txt; git commit -qam 2; "
        "git rebase --onto HEAD~2 HEAD~1",
    ],
)
def test_whatever_a_run_does_to_its_worktree(repo, mischief):
    before, users = state(repo), repo.users_state()
    run = repo.run(f"{mischief}; false")
    assert (run["cause"], state(repo), repo.users_state()) == ("script", before, users)
    # A commit that the run itself has left behind is no part of its work.
    assert is_under_a_ref(repo, "precious") or "--detach" in mischief
    assert repo.run("echo next >next.txt")["changes"]["file_count"] == 1


def test_a_run_that_deletes_its_whole_worktree(repo):
    users = repo.users_state()
    assert repo.run('rm -rf "$PWD"; false')["work"] == "set_aside"
    assert ((repo.worktree() / "kept.txt").exists(), repo.users_state()) == (True, users)


def test_ignored_files_stay_though_the_run_has_changed_the_rules(repo):
    repo.sh("mkdir build; echo cached >build/x", repo.worktree())
    repo.run("rm .gitignore; git add -A; false")
    assert (repo.worktree() / "build/x").exists()
    assert not {".env", "build/x", ".gitignore"} & set(repo.files("claude-cron/j/2"))


@pytest.mark.parametrize("ending", ["true", "false"])
@pytest.mark.parametrize(
    ("leak", "file"),
    [
        ("cp .env env.bak", "env.bak"),
        (". ./.env; echo $API_TOKEN >>a.txt", "a.txt"),
        ("echo $DECLARED >out.txt; git add .; git commit -qm leak", "out.txt"),
        ("echo X=1 >.env.production", ".env.production"),
    ],
)
def test_a_secret_goes_to_a_private_folder_and_under_no_ref(repo, home, leak, file, ending):
    home.write(".claude/cron/.env", f"DECLARED=other-{SECRET}\n", 0o600)
    before = state(repo)
    run = repo.run(f"echo fine >fine.txt; {leak}; {ending}", secrets="DECLARED")
    assert (run["outcome"], run["work"], state(repo)) == ("failed", "set_aside", before)
    assert "fine.txt" in repo.files("claude-cron/j/2")
    assert not is_under_a_ref(repo, SECRET)
    assert (private(repo, run) / file).exists()
    assert private(repo, run).stat().st_mode & 0o077 == 0
    assert bool(list(private(repo, run).glob("*.bundle"))) == ("commit" in leak)
    shown = repo.cron("diff", 2)
    assert SECRET not in shown.out + shown.err + repo.cron("report", "--json").out


def test_a_copied_env_file_that_the_run_commits_is_not_kept(repo):
    run = repo.run("echo b >b.txt; git add -f .env b.txt; git commit -qm all")
    assert (run["work"], ".env" in repo.files()) == ("kept", False)
    assert not is_under_a_ref(repo, SECRET)
    assert (repo.worktree() / ".env").exists()


@pytest.mark.parametrize("ending", ["true", "false", "git add -A; git commit -qm all"])
def test_a_nested_repository_goes_to_a_private_folder(repo, ending):
    before = state(repo)
    nested = "git init -q lib/x; cd lib/x; echo w >w; git add w; git commit -qm w; cd ../.."
    run = repo.run(f"{nested}; {ending}")
    assert (run["outcome"], run["work"]) == ("failed", "set_aside")
    assert repo.sh("git log --format=%s", private(repo, run) / "lib/x") == "w"
    assert state(repo) == before


@pytest.fixture
def with_submodule(home, cron, repo):
    repo.sh("git init -q ~/lib; cd ~/lib; echo v1 >lib.txt; git add .; git commit -qm v1")
    repo.sh("git -c protocol.file.allow=always submodule -q add ~/lib lib; git commit -qm lib")
    cron("accept", "j")
    return repo


def test_submodules_are_there_and_what_a_run_changes_in_one_is_not_lost(with_submodule):
    repo, users = with_submodule, with_submodule.users_state()
    assert repo.run("cp lib/lib.txt copy.txt")["work"] == "kept"
    before = state(repo)
    run = repo.run("echo edited >lib/lib.txt; echo new >lib/new.txt")
    assert (run["cause"], "submodule" in run["reason"]) == ("commit", True)
    assert (private(repo, run) / "lib/lib.txt").read_text() == "edited\n"
    run = repo.run("cd lib; echo v2 >lib.txt; git commit -qam v2")
    assert repo.sh("git log -1 --format=%s", private(repo, run) / "lib") == "v2"
    repo.run("rm -rf lib; false")
    assert (state(repo), (repo.worktree() / "lib/lib.txt").read_text()) == (before, "v1\n")
    assert repo.users_state() == users
    assert repo.cron("accept", "j").status == 0
    assert not repo.worktree().exists()


def test_a_submodule_follows_the_base(with_submodule, cron):
    repo = with_submodule
    repo.run("echo b >b.txt")
    repo.sh("cd lib; echo v2 >lib.txt; git commit -qam v2; cd ..; git commit -qam v2")
    repo.sh("git merge -q --no-edit claude-cron/j")
    assert repo.run("cat lib/lib.txt")["answer"] == "v2"


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize("step", ["run", "check", "commit"])
def test_a_kill_loses_nothing_and_keeps_nothing_unchecked(repo, cron, home, step, how):
    before, wait = state(repo), "{ touch ~/there; sleep 999; }"
    if step == "commit":
        repo.hook("post-commit", wait)
    script = "echo mine >n; git add n; git commit -qm n --no-verify; echo more >m"
    script = script.replace("git commit", "git -c core.hooksPath=none commit")
    check = f"test ! -e m || {wait}" if step == "check" else "true"
    cron.job("j", f"{script}; {wait if step == 'run' else 'true'}", worktree=True, verify=check)
    running = cron.start("exec", "j")
    eventually((home.path / "there").exists)
    os.kill(running.process.pid, how)
    running.wait()
    listing = repo.review()
    assert [work["id"] for work in listing["kept"] + listing["set_aside"]] == ["1", "2"]
    assert (state(repo), len(repo.subjects())) == (before, 1)
    assert {"n", "m"} <= set(repo.files("claude-cron/j/2"))
    assert cron.history()[-1]["work"] == "set_aside"
    eventually(lambda: not cron.processes())


def test_if_saving_fails_nothing_is_reset_and_the_job_stops(repo, cron):
    in_the_way = "refs/claude-cron/j/2/x"
    repo.sh(f"git update-ref {in_the_way} HEAD")
    cron.job("j", "echo precious >n; false", worktree=True, every=0, retries=2)
    daemon = cron.daemon()
    daemon.expect(lambda: "only a person can help: its work could not be saved" in daemon.err)
    assert [run.cause for run in cron.records()] == ["finished", "unsaved"]
    assert (repo.worktree() / "n").read_text() == "precious\n"
    daemon.stop()
    assert repo.run("touch ~/ran")["cause"] == "unsaved"
    repo.sh(f"git update-ref -d {in_the_way}")
    assert repo.run("test ! -e n")["outcome"] == "ok"
    assert "n" in repo.files("claude-cron/j/2")


def test_a_file_that_the_run_has_stopped_ignoring_is_saved(repo):
    repo.run(": >.gitignore; mkdir build; echo precious >build/n", verify="test ! -e build")
    assert (is_under_a_ref(repo, "precious"), is_under_a_ref(repo, SECRET)) == (True, False)


@pytest.mark.parametrize("leak", ["mv .env settings.txt", "cp .env old; echo A=1 >.env"])
def test_a_copied_secret_is_known_whatever_becomes_of_the_copy(repo, cron, leak):
    assert repo.run(leak)["cause"] == "commit"
    assert ((repo.worktree() / ".env").exists(), is_under_a_ref(repo, SECRET)) == (True, False)
    run = repo.run(f"date +%N >b; cat {repo.path}/.env")
    assert (run["work"], is_under_a_ref(repo, SECRET)) == ("kept", False)
    assert SECRET not in cron("history", "--json").out + cron("logs").out


def test_keys_in_other_copied_files_count_and_code_does_not(repo, cron):
    cron("accept", "j")
    repo.commit({".worktreeinclude": "build/\n"})
    repo.write("build/npmrc", f"//registry.example/:_authToken={SECRET}\n")
    repo.write("build/token.d.ts", "export {};\n")
    assert repo.run("echo 'export {};' >b.ts")["work"] == "kept"
    assert repo.run("cp build/npmrc npmrc.bak")["cause"] == "commit"


def test_a_hook_cannot_commit_a_local_file(repo):
    repo.hook("pre-commit", "git add -f .env")
    assert repo.run("touch b")["cause"] == "commit"
    assert (is_under_a_ref(repo, SECRET), (repo.worktree() / ".env").exists()) == (False, True)


def test_a_branch_that_the_run_has_made_is_told(repo):
    (warning,) = repo.run("git switch -qc feature; touch b")["warnings"]
    assert "switched to the branch feature" in warning


def test_a_commit_of_the_users_in_a_submodule_keeps_the_worktree(with_submodule, cron):
    repo = with_submodule
    repo.run("touch b")
    repo.sh("cd lib; git commit -qm mine --allow-empty; cd ..; git commit -qam up", repo.worktree())
    assert "stays" in cron("accept", "j").out
    assert repo.sh("git log -1 --format=%s", repo.worktree() / "lib") == "mine"
