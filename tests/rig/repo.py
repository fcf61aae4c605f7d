"""The user's repository, as a test looks at it."""

import json
import os
import subprocess

from tests.rig.api import call, say

ALLOWED = "--allowed-tools", "Bash,Write,Edit"


class Repo:
    def __init__(self, home, cron, **files):
        self.home, self.cron, self.path = home, cron, home.project
        for name, text in files.items():
            self.write(name, text)
        home.make_repository()

    def write(self, name, text, mode=0o644):
        return self.home.write(f"project/{name}", text, mode)

    def sh(self, script, folder=None):
        env = self.home.env | {"GIT_OPTIONAL_LOCKS": "0"}
        done = subprocess.run(
            script, shell=True, cwd=folder or self.path, env=env, capture_output=True
        )
        assert done.returncode == 0, done
        return os.fsdecode(done.stdout).removesuffix("\n")

    def commit(self, files, message="more"):
        for name, text in files.items():
            self.write(name, text, 0o755 if name.endswith(".sh") else 0o644)
        self.sh(f"git add -A && git commit -qm '{message}'")

    def hook(self, name, script):
        self.write(f".git/hooks/{name}", f"#!/bin/sh\n{script}\n", 0o755)

    def worktree(self, name="j"):
        return self.path / ".claude/worktrees" / name

    def subjects(self, revisions="main..claude-cron/j"):
        return self.sh(f"git log --reverse --format=%s {revisions}").splitlines()

    def files(self, revision="claude-cron/j"):
        return self.sh(f"git ls-tree -rz --name-only {revision}").split("\0")[:-1]

    def refs(self):
        return self.sh("git for-each-ref --format='%(refname)'").split()

    def users_state(self):
        """All of the user's that a night must leave as it was."""
        files = {
            str(path.relative_to(self.path)): path.read_bytes()
            for path in self.path.rglob("*")
            if path.is_file() and not {".git", "worktrees"} & set(path.relative_to(self.path).parts)
        }
        own = [(self.path / ".git" / name).read_bytes() for name in ("index", "config", "HEAD")]
        said = self.sh("git status --porcelain; git stash list; git rev-parse HEAD")
        return files, own, said, (self.path / ".git/info/exclude").read_text()

    def run(self, script, name="j", **fields):
        """One run of a shell job with a worktree, which is quicker to start than Claude."""
        self.cron.job(name, script, **{"worktree": True} | fields)
        return self.cron.execute(name)

    def review(self, name="j"):
        (listing,) = json.loads(self.cron("review", name, "--json").out)
        return listing


def turn(command, answer="Did it"):
    """The replies of a turn in which Claude runs one command."""
    return [call("Bash", command=command), say(answer)]
