"""Kills claude-cron at one git command after another, and audits the repository each time."""

import shutil
import subprocess
from itertools import count

from tests.rig.repo import Repo
from tests.rig.user import eventually

CHECK = "touch dropping; test ! -e bad"
WORK = (
    "echo precious1 >n; git add n; git commit -qm own; echo precious2 >m; rm a.txt; touch ~/wrote"
)
USERS_EDITS = "Edits made in the worktree between runs"
MOMENTS = "before", "during", "after"
# It stands first in PATH. The owner's mark begins with claude-cron's process.
GIT = """#!/bin/sh
test -e ~/kill-at -a -n "$CLAUDE_CRON_OWNER" || exec {git} "$@"
echo >>~/calls
read step moment <~/kill-at
test $(wc -l <~/calls) = $step || exec {git} "$@"
rm ~/kill-at
case $moment in
during) timeout -s KILL 0.003 {git} "$@";;
after) {git} "$@";;
esac
kill -KILL ${{CLAUDE_CRON_OWNER%%-*}}
"""


def _with_kept_work(repo):
    for name in "bc":
        repo.run(f"echo {name} >{name}.txt; echo Add {name}", verify=CHECK)


def _with_users_edits(repo):
    _with_kept_work(repo)
    repo.sh("echo theirs >notes.txt; echo theirs >>.gitignore", repo.worktree())


def _behind_its_base(repo):
    _with_kept_work(repo)
    repo.sh("git merge -q claude-cron/j; git rm -q b.txt; echo d >d.txt; git add d.txt")
    repo.sh("git commit -qm later")


# By name: how the repository is prepared, the job's script, and the command that is killed.
SCENES = {
    "a first run": (lambda repo: None, WORK, ["exec", "j"]),
    "a run that fails": (_with_users_edits, f"{WORK}; touch bad", ["exec", "j"]),
    "a run that passes": (_with_users_edits, WORK, ["exec", "j"]),
    "following the base": (_behind_its_base, "true", ["exec", "j"]),
    "reject": (_with_users_edits, "true", ["reject", "1"]),
    "accept": (_with_kept_work, "true", ["accept", "j"]),
}


class KillSoak:
    def __init__(self, user, scene):
        self._user, self._home, self._scene = user, user.home, scene
        prepare, script, self._command = SCENES[scene]
        self._home.write("bin/git", GIT.format(git=shutil.which("git")), 0o755)
        self._repo = Repo(self._home, user, **{"a.txt": "one\n", ".gitignore": "*.log\n"})
        prepare(self._repo)
        self._repo.sh("echo staged >s.txt; git add s.txt; echo untracked >u.txt")
        user.job("j", script, worktree=True, verify=CHECK)
        self._has_edits = prepare is _with_users_edits
        self._users_state = self._repo.users_state()
        self._copy(self._home.path, self._home.path / "saved")
        self.kills = 0

    def run(self, stride=1, moments=MOMENTS):
        """Returns the violations."""
        violations = []
        for moment in moments:
            for step in count(stride, stride):
                if not self._kill_at(step, moment):
                    break
                self.kills += 1
                where = f"{self._scene}, {moment} git command {step}"
                violations += [f"{where}: {each}" for each in self._audit()]
        return violations

    def _copy(self, source, target):
        for name in "project", ".claude":
            shutil.rmtree(target / name, ignore_errors=True)
            target.mkdir(exist_ok=True)
            subprocess.run(["cp", "-a", source / name, target], check=True)

    def _kill_at(self, step, moment):
        """False if the command has fewer steps."""
        self._copy(self._home.path / "saved", self._home.path)
        for name in "calls", "wrote":
            (self._home.path / name).unlink(missing_ok=True)
        order = self._home.write("kill-at", f"{step} {moment}\n")
        self._user(*self._command)
        eventually(lambda: not self._user.processes())
        has_killed = not order.exists()
        order.unlink(missing_ok=True)
        return has_killed

    def _audit(self):
        repo, user = self._repo, self._user
        has_worked = (self._home.path / "wrote").exists()
        if self._scene == "accept":
            yield from self._audit_accept()
            return
        after = repo.run("echo z >z.txt; echo Add z", verify=CHECK)
        if (after["work"], after["changes"] and after["changes"]["file_count"]) != ("kept", 1):
            yield f"the next run did not start cleanly: {after['reason']}"
            return
        stored = repo.sh("git log --all -p")
        if has_worked and not ("precious1" in stored and "precious2" in stored):
            yield "work is lost"
        if "Add b" not in stored and self._scene != "a first run":
            yield "kept work is lost"
        if (
            "own" in repo.subjects()
            or "bad" in repo.sh("git log --name-only claude-cron/j").split()
        ):
            yield "a commit that did not pass is on the branch"
        theirs = repo.sh(
            f"git log --name-only --format= --grep='{USERS_EDITS}' claude-cron/j"
        ).split()
        if theirs != ([".gitignore", "notes.txt"] if self._has_edits else []):
            yield f"these count as the user's edits: {theirs}"
        if repo.users_state() != self._users_state:
            yield "the checkout has changed"
        # That one is shared with the user's own git, so it is not ours to remove.
        if locks := [
            path for path in repo.path.glob(".git/**/*.lock") if path.stem != "packed-refs"
        ]:
            yield f"locks are left: {locks}"
        if (done := user("review", "j")).status or "Yours: " in done.out.replace("Yours: ", "", 1):
            yield f"review is wrong: {done.out}{done.err}"

    def _audit_accept(self):
        """If git itself is killed in the user's checkout, it is left as git leaves it."""
        repo = self._repo
        if any(repo.path.glob(".git/*.lock")) or any(repo.path.glob(".git/refs/heads/*.lock")):
            return
        done = self._user("accept", "j")
        if done.status or repo.subjects("main") != ["first", "Add b", "Add c"]:
            yield f"a second accept did not complete it: {done.err}"
        elif repo.sh("git status --porcelain") != "A  s.txt\n?? u.txt" or repo.worktree().exists():
            yield "the checkout is not as it should be"
