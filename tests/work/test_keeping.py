"""Work that passes becomes one commit, and the user's checkout stays as it was."""

import shutil

import pytest

from tests.rig.user import eventually


def test_a_run_that_passes_is_one_commit_of_the_tree_before_the_check(repo):
    script = "echo two >>a.txt; git commit -qam mine; mkdir d; echo b >d/b.txt; echo 'Add b.'"
    run = repo.run(script, verify="echo x >coverage.xml; echo 3 >>a.txt")
    assert (run["outcome"], run["work"], run["warnings"]) == ("ok", "kept", [])
    assert repo.sh("git log --format=%B main..claude-cron/j") == "Add b\n\nClaude-Cron-Run: 1\n"
    assert repo.files() == [".gitignore", "a.txt", "d/b.txt"]
    assert repo.sh("git show claude-cron/j:a.txt") == "one\ntwo"
    assert repo.subjects("main..refs/claude-cron/j/1") == ["mine"]
    assert repo.sh("git status --porcelain", repo.worktree()) == ""
    changes = run["changes"]
    assert (changes["file_count"], changes["added"], changes["removed"]) == (2, 2, 0)
    assert changes["commits"] == repo.sh("git rev-parse claude-cron/j/1 claude-cron/j").split()
    assert "2 files +2 −0, kept" in repo.cron("history").out


def test_a_dirty_checkout_stays_as_it_was(repo):
    repo.sh("echo stashed >a.txt; git stash -q; echo staged >a.txt; git add a.txt")
    repo.sh("echo edited >>a.txt; echo mine >notes.txt; mkdir .claude; echo {} >.claude/x.json")
    before = repo.users_state()
    assert repo.run("cat a.txt >b.txt")["work"] == "kept"
    assert repo.run("echo bad >a.txt; false")["work"] == "set_aside"
    assert repo.cron("review").status == 0
    assert repo.users_state() == before
    assert repo.sh("git show claude-cron/j:b.txt") == "one"


def test_a_run_that_changes_nothing_leaves_nothing(repo):
    run = repo.run("echo noise >x.log")
    assert (run["outcome"], run["work"], run["changes"]["file_count"]) == ("ok", None, 0)
    assert (repo.refs(), (repo.path / ".claude").exists()) == (["refs/heads/main"], False)
    assert repo.sh("git worktree list --porcelain").count("worktree ") == 1


def test_odd_file_names(repo):
    names = r"-rf ':(top)x' 'a b' '*' $'new\nline' $'\377' é $'\x22q\x22'"
    make = f'mkdir \':d\'; for f in {names}; do echo x >"./$f"; echo y >"./:d/$f"; done'
    assert repo.run(f"{make}; false")["changes"]["file_count"] == 16
    assert len(repo.files("claude-cron/j/1")) == 18
    assert repo.run(make)["changes"]["file_count"] == 16
    assert repo.files() == repo.files("claude-cron/j/1")
    assert repo.cron("report", "--html", "page.html").status == 0
    assert repo.cron("accept", "j").status == 0
    assert (repo.path / "new\nline").read_text() == "x\n"


def test_commands_run_in_the_workdirs_subfolder(repo, cron):
    repo.commit({"app/c.txt": "c\n"})
    here = f'test "$PWD" = {repo.worktree()}/app'
    fields = {"workdir": str(repo.path / "app"), "setup": here, "verify": here}
    assert repo.run(f"{here} && echo d >d.txt", **fields)["outcome"] == "ok"
    assert "app/d.txt" in repo.files()
    fields |= {"every": 0, "stop_when": f"{here} && touch dropping && test -e e.txt"}
    cron.job("j", "echo e >e.txt", worktree=True, **fields)
    daemon = cron.daemon()
    daemon.expect(lambda: "`stop_when` succeeded" in daemon.err)
    assert repo.files() == [".gitignore", "a.txt", "app/c.txt", "app/d.txt", "app/e.txt"]


def test_the_users_edits_in_the_worktree_are_theirs(repo, cron):
    repo.run("echo b >b.txt; echo Add b")
    tree = repo.worktree()
    repo.sh("echo c >c.txt; git add .; git commit -qm 'My own'", tree)
    repo.sh("echo staged >>a.txt; git add a.txt; echo more >>a.txt; echo n >notes.txt", tree)
    state = "git status --porcelain; git diff; git diff --cached; cat notes.txt"
    before = repo.sh(state, tree)
    assert repo.run("git reset -q --hard HEAD~2; git clean -fq; false")["work"] == "set_aside"
    assert repo.sh(state, tree) == before
    assert repo.run("true")["work"] is None
    assert repo.sh(state, tree) == before

    run = repo.run("echo d >d.txt; echo Add d")
    assert [file["path"] for file in run["changes"]["files"]] == ["d.txt"]
    assert repo.subjects()[1:] == ["My own", "Edits made in the worktree between runs", "Add d"]
    cron("reject", run["id"])
    assert ((tree / "notes.txt").exists(), (tree / "d.txt").exists()) == (True, False)


@pytest.mark.parametrize("state", ["git switch -qc other", "git switch -q --detach"])
def test_a_worktree_that_the_user_has_taken_elsewhere_is_not_used(repo, state):
    repo.run("echo b >b.txt")
    repo.sh(state, repo.worktree())
    run = repo.run("echo c >c.txt")
    assert (run["cause"], "is not on its branch" in run["reason"]) == ("setup", True)
    assert not (repo.worktree() / "c.txt").exists()


def test_the_users_hooks_apply(repo):
    repo.hook("commit-msg", 'echo "Hooked: yes" >>"$1"')
    repo.hook("pre-commit", "! grep -r TODO --include='*.txt' . || { echo no TODOs; exit 1; }")
    assert repo.run("echo b >b.txt")["work"] == "kept"
    assert "Hooked: yes" in repo.sh("git log -1 claude-cron/j")
    run = repo.run("echo TODO >c.txt")
    assert (run["cause"], run["work"], "no TODOs" in run["reason"]) == ("commit", "set_aside", True)
    assert "c.txt" not in repo.files()


def test_what_a_hook_makes_of_the_work_has_to_pass_too(repo):
    repo.hook("pre-commit", "sed -i s/ugly/$(cat style.log)/ b.txt; git add b.txt")
    check = "! grep broken b.txt"
    assert repo.run("echo neat >style.log; echo ugly >b.txt", verify=check)["work"] == "kept"
    run = repo.run("echo broken >style.log; echo ugly >>b.txt", verify=check)
    assert (run["cause"], run["work"]) == ("verify", "set_aside")
    assert repo.sh("git show claude-cron/j:b.txt") == "neat"


def test_a_commit_that_hangs_fails_the_run(repo):
    repo.hook("pre-commit", "sleep 999")
    run = repo.run("echo b >b.txt", timeout=3)
    assert (run["cause"], "timed out" in run["reason"]) == ("commit", True)
    assert "b.txt" in repo.files("claude-cron/j/1")
    assert not list(repo.path.glob(".git/**/*.lock"))


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="git signs with ssh-keygen")
def test_commits_are_signed_as_the_users_are(repo, cron):
    repo.sh("ssh-keygen -q -t ed25519 -N '' -f ~/key; git config gpg.format ssh")
    repo.sh("git config user.signingKey ~/key; git config commit.gpgSign true")
    for name in "bc":
        repo.run(f"echo x >{name}.txt")
    assert "SSH SIGNATURE" in repo.sh("git cat-file commit claude-cron/j")
    cron("reject", 1)
    assert "SSH SIGNATURE" in repo.sh("git cat-file commit claude-cron/j")
    repo.sh("rm ~/key")
    assert repo.run("echo x >d.txt")["cause"] == "commit"


def test_the_branch_follows_its_base_only_while_nothing_awaits_review(repo):
    repo.run("echo b >b.txt; echo Add b")
    repo.commit({"later.txt": "x\n"})
    assert repo.run("test ! -e later.txt")["outcome"] == "ok"
    repo.sh("git merge -q --squash claude-cron/j && git commit -qm squashed")
    repo.sh("git switch -qc elsewhere")
    repo.commit({"elsewhere.txt": "x\n"})
    repo.run("test -e later.txt -a ! -e elsewhere.txt && echo c >c.txt && echo Add c")
    assert repo.subjects() == ["Add c"]
    assert [work["id"] for work in repo.review()["kept"]] == ["3"]


def test_set_up_runs_once_and_again_when_its_command_changes(repo, home):
    repo.commit({".worktreeinclude": ".env\nnotes.txt\n"})
    repo.write(".env", "A=1\n")
    repo.write("notes.txt", "not ignored, so not copied\n")
    setup = "echo 1 >>~/times; mkdir -p deps; touch deps/x; echo changed >>a.txt"
    first = repo.run("test -e .env -a ! -e notes.txt && date +%N >b.txt", setup=setup)
    assert first["work"] == "kept"
    assert ["deps" in first["warnings"][0], "a.txt" in first["warnings"][1]] == [True, True]
    assert repo.run("test -e deps/x && git add -A && false", setup=setup)["warnings"] == []
    assert repo.run("test -e deps/x && date +%N >b.txt", setup="echo 2 >>~/times")["work"] == "kept"
    assert (home.path / "times").read_text() == "1\n2\n"
    assert repo.files() == [".gitignore", ".worktreeinclude", "a.txt", "b.txt"]
    assert repo.sh("git diff main claude-cron/j a.txt") == ""


@pytest.mark.parametrize("how", ["KILL", "TERM"])
def test_a_set_up_that_is_cut_off_leaves_no_edits(repo, cron, how):
    cut = f"test -e ~/once || {{ touch ~/once; kill -{how} ${{CLAUDE_CRON_OWNER%%-*}}; sleep 9; }}"
    setup = f"echo x >>a.txt; touch dep; {cut}"
    cron.job("j", "true", worktree=True, setup=setup)
    cron("exec", "j")
    repo.run("touch b; echo Add b", setup=setup)
    assert (repo.subjects(), "dep" in repo.files()) == (["Add b"], False)


def test_a_set_up_that_fails_is_tried_again(repo, home):
    setup = "test -e ~/online || { echo no network; exit 1; }"
    run = repo.run("touch ~/ran", setup=setup)
    assert (run["cause"], "no network" in run["reason"]) == ("setup", True)
    assert not (home.path / "ran").exists()
    home.write("online", "")
    assert repo.run("true", setup=setup)["outcome"] == "ok"


@pytest.mark.parametrize(
    ("theirs", "named"),
    [
        ("git branch claude-cron/j", "the branch claude-cron/j"),
        ("mkdir -p .claude/worktrees/j; touch .claude/worktrees/j/x", "the folder"),
        ("git worktree add -q .claude/worktrees/j", "the folder"),
    ],
)
def test_a_folder_or_branch_that_is_not_ours_is_refused(repo, cron, theirs, named):
    repo.sh(theirs)
    before = repo.users_state(), repo.refs()
    cron.job("j", "true", worktree=True)
    done = cron("exec", "j")
    assert (done.status, named in done.err, "not made for this job" in done.err) == (2, True, True)
    assert (repo.users_state(), repo.refs()) == before


def test_another_job_of_the_same_name_is_refused(repo, cron):
    repo.run("echo b >b.txt")
    done = cron("run", "go", "--worktree", "--name", "j")
    assert (done.status, "belongs to another job" in done.err) == (2, True)


def test_a_worktree_that_the_user_has_deleted_is_made_again(repo):
    repo.run("echo b >b.txt")
    shutil.rmtree(repo.worktree())
    assert repo.run("cp b.txt c.txt")["work"] == "kept"
    repo.sh("git worktree remove .claude/worktrees/j && git branch -qD claude-cron/j")
    assert repo.run("test ! -e b.txt && touch d.txt")["work"] == "kept"
    assert [work["state"] for work in repo.review()["set_aside"]] == ["removed", "removed"]


def test_outside_a_repository_or_before_its_first_commit_the_error_says_so(cron, home):
    for command in ["run", "go"], ["doctor"]:
        done = cron(*command, "--worktree")
        assert done.status != 0
        assert "is in no git repository" in done.out + done.err
    home.shell("git init -q")
    for command in ["run", "go"], ["doctor"]:
        done = cron(*command, "--worktree")
        assert "has no commit yet" in done.out + done.err


def test_a_change_to_the_users_checkout_is_told(repo):
    repo.write("notes.txt", "mine\n")
    run = repo.run(f"echo x >{repo.path}/stray.txt; rm {repo.path}/notes.txt; git config a.b c")
    (warning,) = run["warnings"]
    assert "git's configuration, notes.txt, stray.txt" in warning


def test_started_from_a_git_hook_it_leaves_that_repositorys_index_alone(repo, home):
    before = repo.users_state()
    home.env |= {"GIT_DIR": f"{repo.path}/.git", "GIT_INDEX_FILE": f"{repo.path}/.git/index"}
    assert repo.run("echo b >b.txt; git add b.txt")["work"] == "kept"
    assert repo.users_state() == before


def test_two_jobs_work_side_by_side(repo, cron):
    before = repo.users_state()
    for name in "jk":
        cron.job(name, f"date +%N >>{name}.txt", worktree=True, every=0, max_runs=4)
    cron.daemon()
    eventually(lambda: cron.outcomes() == ["ok"] * 8)
    assert [len(repo.subjects(f"main..claude-cron/{name}")) for name in "jk"] == [4, 4]
    assert (repo.users_state(), [run.warnings for run in cron.records()]) == (before, [[]] * 8)


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_a_run_cannot_hide_an_edit_but_the_user_can(repo, flag):
    repo.sh("git config core.ignoreStat true")
    repo.run(f"git update-index {flag} a.txt; echo two >a.txt")
    assert repo.sh("git show claude-cron/j:a.txt") == "two"
    repo.sh(f"git update-index {flag} a.txt; echo mine >a.txt", repo.worktree())
    assert [repo.run(f"date +%N >b; {end}")["work"] for end in ("false", "true")] == [
        "set_aside",
        "kept",
    ]
    assert repo.sh("git show claude-cron/j:a.txt; cat a.txt", repo.worktree()) == "two\nmine"


def test_a_run_can_work_in_a_folder_that_the_set_up_has_made(repo):
    setup = "mkdir -p tests/data deps; touch tests/data/db; cd deps; touch $(seq 200)"
    repo.run("touch tests/test_a.py deps/cache", setup=setup)
    assert repo.files() == [".gitignore", "a.txt", "tests/test_a.py"]


def test_line_ends_against_the_rules_are_no_edit(repo):
    repo.commit({"dos.txt": "a\r\n"})
    repo.sh("echo '*.txt text eol=lf' >.gitattributes; git add .gitattributes; git commit -qm lf")
    for script in "touch b; echo Add b", "echo x >>dos.txt; false", "touch c dos.txt; echo Add c":
        repo.run(script)
    assert (repo.subjects(), repo.sh("git diff main claude-cron/j dos.txt")) == (
        ["Add b", "Add c"],
        "",
    )
