"""The check before the first run, its guard, the metric, and the rehearsal in `doctor`."""

import json
import sys

import pytest


@pytest.mark.parametrize(
    ("check", "said"),
    [
        ("no-such-program -q", "cannot run in the worktree"),
        ("sh uncommitted.sh", "lacks uncommitted.sh"),
        ("sh missing.sh", "cannot run in the worktree"),
        (f"{sys.executable} -m no_such_module", "No module named"),
    ],
)
def test_a_check_that_cannot_run_ends_the_loop_before_any_model_call(repo, cron, api, check, said):
    repo.write("uncommitted.sh", "true\n")
    loop = cron.loop("restart", "0", "go", "--worktree", "--verify", check, "--retries", 1).wait()
    assert ([run["cause"] for run in loop.runs], api.requests) == (["broken_check"], [])
    assert (loop.status, said in loop.runs[0]["reason"]) == (1, True)
    assert not (repo.path / ".claude").exists()


def test_the_check_runs_once_before_the_first_run(repo, home):
    for _ in range(3):
        repo.run("date +%N >b.txt; echo run >>~/order", verify="echo check >>~/order")
    assert (home.path / "order").read_text().split() == ["check", *["run", "check"] * 3]


@pytest.mark.parametrize(
    "check", ["./check.sh", "sh check.sh", "cd dir && A=1 bash -e ../check.sh", "sh -c ./link"]
)
def test_changing_the_checks_script_fails_the_run(repo, check):
    repo.sh("ln -s check.sh link")
    repo.commit({"check.sh": "#!/bin/sh\ntrue\n", "dir/x": ""})
    run = repo.run("echo 'exit 0' >>check.sh", verify=check)
    assert (run["cause"], run["work"]) == ("protected", "set_aside")
    assert "check.sh" in run["reason"]


def test_an_ignored_script_is_guarded_too(repo):
    repo.commit({".worktreeinclude": "build/\n"})
    repo.write("build/check.sh", "test ! -e bad\n")
    repo.run("touch good", verify="sh build/check.sh")
    assert repo.run(": >build/check.sh", verify="sh build/check.sh")["cause"] == "protected"
    assert repo.run("touch bad", verify="sh build/check.sh")["cause"] == "verify"


@pytest.mark.parametrize(
    ("glob", "change", "cause"),
    [
        ("*.lock", "echo x >dir/deep.lock", "protected"),
        ("dir", "rm dir/x", "protected"),
        ("dir/**", "git mv dir/x y", "protected"),
        ("./a.txt", "echo x >dir/a.txt", "finished"),
    ],
)
def test_protected_files(repo, glob, change, cause):
    repo.commit({"dir/x": "x\n"})
    assert repo.run(change, protect=glob)["cause"] == cause


def test_weakened_tests_are_kept_but_flagged(repo):
    tests = "def test_a(): pass\ndef test_b(): pass\n"
    repo.commit({"tests/test_x.py": tests, "tests/test_y.py": "y = 1\n"})
    edit = "printf '@pytest.mark.skip\\ndef test_a(): pass\\n' >tests/test_x.py"
    assert repo.run(f"{edit}; rm tests/test_y.py; touch pytest.ini")["work"] == "kept"
    shown = repo.cron("review").out
    for flag in "deletes tests/test_y.py", "removes 1 test: test_b", "can skip", "pytest.ini":
        assert flag in shown


@pytest.mark.parametrize(
    ("option", "kept"), [("maximize", ["7", "12"]), ("minimize", ["3", "-1.5"])]
)
def test_work_is_kept_only_if_it_beats_the_best_so_far(repo, cron, option, kept):
    repo.commit({"score": "5\n"})
    fields = {option: "echo 99 things; cat score", "max_failures": 1}
    runs = [repo.run(f"echo {n} >score; echo {n}", **fields) for n in (5.0, 7, 3, 7, 12, -1.5)]
    assert ({run["outcome"] for run in runs}, repo.subjects()) == ({"ok"}, kept)
    assert (runs[0]["cause"], runs[0]["work"]) == ("no_gain", "set_aside")
    assert "does not beat 5" in cron("history").out
    best = repo.review()["kept"][-1]["id"]
    assert f"The best metric is now {kept[0]}" in cron("reject", best).out
    assert repo.run("echo none >score", **{option: "cat score"})["cause"] == "metric"


def findings(cron, *args):
    done = cron("doctor", "--json", *args)
    return {(each["check"], each["level"]): each["text"] for each in json.loads(done.out)["checks"]}


def test_doctor_rehearses_a_run_and_leaves_nothing(repo, cron, api, home):
    repo.hook("pre-commit", "echo pre >>~/hooks")
    repo.hook("post-commit", "echo post >>~/hooks")
    before = repo.users_state(), repo.refs(), sorted((repo.path / ".git").iterdir())
    flags = "--setup", "mkdir build", "--verify", "test -d build; touch x", "--maximize", "echo 4"
    found = findings(cron, "--worktree", *flags)
    steps = "worktree", "setup", "check", "metric", "commit"
    assert {(step, "ok") for step in steps} <= found.keys()
    assert ((home.path / "hooks").read_text(), api.requests) == ("pre\n", [])
    assert (repo.users_state(), repo.refs()) == before[:2]
    assert {path.name for path in (repo.path / ".git").iterdir()} <= {
        "worktrees",
        *(path.name for path in before[2]),
    }


def test_doctor_tells_what_would_go_wrong(repo, cron):
    cron.job("j", "true", worktree=True, verify="false")
    assert "`verify` failed" in findings(cron, "j")["check", "warning"]
    assert "cannot run" in findings(cron, "--worktree", "--verify", "nope")["worktree", "failed"]
    assert (
        "--setup failed" in findings(cron, "--worktree", "--setup", "false")["worktree", "failed"]
    )
    assert "cannot read" in findings(cron, "--tasks", "TODO.md")["tasks", "failed"]
    repo.sh("git config commit.gpgSign true; git config gpg.program false")
    assert "trial commit" in findings(cron, "--worktree")["commit", "failed"]


def test_hooks_that_vanish_in_a_worktree_are_told(repo, cron):
    repo.write(".husky/_/.gitignore", "*\n")
    repo.sh("git config core.hooksPath .husky/_")
    assert "hooks in .husky/_" in findings(cron, "--worktree")["worktree", "warning"]
    assert "hooks in .husky/_" in repo.run("true")["warnings"][0]
    assert repo.run("true", setup="mkdir -p .husky/_")["warnings"] == []


def test_an_editable_install_of_the_checkout_is_told(repo, home):
    repo.commit({"pyproject.toml": ""})
    home.write("venv/pyvenv.cfg", "")
    home.write("venv/bin/pytest", "#!/bin/sh\n", 0o755)
    home.env["PATH"] = f"{home.path}/venv/bin:{home.env['PATH']}"
    assert repo.run("true", verify="pytest -q")["warnings"] == []
    home.write("venv/lib/python3.11/site-packages/__editable__.shop.pth", f"{repo.path}/src\n")
    (warning,) = repo.run("true", verify="pytest -q")["warnings"]
    assert "is an editable install" in warning
    assert "it names" in repo.run("true", verify=f"cat {repo.path}/a.txt")["warnings"][0]


def test_a_program_that_the_check_builds_is_not_guarded(repo):
    check = "mkdir -p build; cp -n /bin/true build/t; ./build/t"
    assert repo.run("echo >>build/t; touch b", verify=check)["work"] == "kept"
