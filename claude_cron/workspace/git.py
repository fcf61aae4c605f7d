"""Calls the `git` program."""

import os
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from claude_cron.model.errors import UserError
from claude_cron.model.text import ending, one_line
from claude_cron.system.child_env import without_location

TIMEOUT = 600
# Nothing of ours goes on in the background, and what we have saved survives a power loss.
SETTINGS = {
    "core.fsmonitor": "false",
    "core.ignoreStat": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "submodule.recurse": "false",
    "core.fsync": "loose-object,reference",
    "core.fsyncMethod": "batch",
}
_PLUMBING_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.safecrlf": "false",
    "core.quotePath": "false",
    "status.showUntrackedFiles": "normal",
}
_PLUMBING_ENV = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
_OURSELVES = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "claude-cron"), ("EMAIL", "claude-cron@localhost"))
}
_TREES: dict[str, str] = {}  # by commit, since a run asks for the same ones many times


class GitError(UserError):
    exit_status = 1


def command_line(settings: Mapping[str, str], *arguments: str) -> list[str]:
    pairs = (("-c", f"{key}={value}") for key, value in settings.items())
    return ["git", *(word for pair in pairs for word in pair), *arguments]


def nul_separated(paths: Iterable[str]) -> str:
    return "".join(f"{path}\0" for path in paths)


class Git:
    """Runs git in one folder, with no hooks. A stop does not interrupt it.

    Texts are converted as file names are, so any bytes survive the round trip.
    """

    def __init__(self, folder: Path, env: Mapping[str, str], timeout: float = TIMEOUT) -> None:
        self.folder, self._timeout = folder, timeout
        self._env = without_location(env) | _PLUMBING_ENV
        self.settings = SETTINGS | _PLUMBING_SETTINGS

    def with_env(self, **variables: str) -> Git:
        other = Git(self.folder, {}, self._timeout)
        other._env, other.settings = self._env | variables, self.settings
        return other

    def at(self, folder: Path) -> Git:
        """For another repository, or another of its worktrees."""
        return Git(folder, self._env, self._timeout)

    def __call__(self, *arguments: str, input: str = "") -> str:
        """The output, less its last newline. Raises GitError if the command fails."""
        return self.exactly(*arguments, input=input).removesuffix("\n")

    def exactly(self, *arguments: str, input: str = "") -> str:
        done = self.attempt(*arguments, input=input)
        if done.returncode:
            said = one_line(ending(done.stderr.decode(errors="replace"), 300), 301)
            raise GitError(f"`git {arguments[0]}` failed in {self.folder}: {said}")
        return os.fsdecode(done.stdout)

    def ask(self, *arguments: str) -> str | None:
        """For a command whose failure means no."""
        done = self.attempt(*arguments)
        return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")

    def fields(self, *arguments: str, input: str = "") -> list[str]:
        """For a command that was given -z."""
        return self.exactly(*arguments, input=input).split("\0")[:-1]

    def attempt(self, *arguments: str, input: str = "") -> subprocess.CompletedProcess[bytes]:
        with self.start(*arguments) as process:
            try:
                output, errors = process.communicate(os.fsencode(input), self._timeout)
            except subprocess.TimeoutExpired:
                process.terminate()  # unlike a kill, this lets it remove its locks
                raise GitError(f"`git {arguments[0]}` hangs in {self.folder}") from None
        return subprocess.CompletedProcess(arguments, process.returncode, output, errors)

    def beginning_of(self, *arguments: str, limit: int) -> bytes:
        """At most that much of an output that can be huge."""
        with self.start(*arguments, errors=subprocess.DEVNULL) as process:
            assert process.stdout
            output = process.stdout.read(limit)
            process.terminate()
        return output

    def start(self, *arguments: str, errors: int = subprocess.PIPE) -> subprocess.Popen[bytes]:
        try:
            return subprocess.Popen(
                command_line(self.settings, *arguments),
                cwd=self.folder,
                env=self._env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,
            )
        except FileNotFoundError as error:
            if error.filename != "git":
                raise
            raise GitError("git is not in PATH; install it") from None

    def resolve(self, revision: str) -> str | None:
        return self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", revision)

    def tree_of(self, commit: str) -> str:
        if tree := _TREES.get(commit):
            return tree
        tree = self("rev-parse", "--verify", f"{commit}^{{tree}}")
        if len(_TREES) > 100:
            _TREES.clear()
        if len(commit) == len(tree) and commit.isalnum():  # a hash, which never changes its tree
            _TREES[commit] = tree
        return tree

    def is_ancestor(self, commit: str, of: str) -> bool:
        return commit == of or self.ask("merge-base", "--is-ancestor", commit, of) is not None

    def move_ref(self, ref: str, new: str, old: str | None, why: str) -> None:
        """Compare and swap. With `old` as None, the ref must not exist yet."""
        self("update-ref", "--create-reflog", "-m", f"claude-cron: {why}", ref, new, old or "")

    def private_commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        """A commit for a ref of ours, which needs neither the user's name nor their key."""
        links = (word for parent in parents for word in ("-p", parent))
        return self.with_env(**_OURSELVES)(
            "commit-tree", "--no-gpg-sign", *links, tree, input=message
        )

    def paths_of(self, *names: str) -> list[Path]:
        """Where some of the repository's own files are, such as `index`."""
        options = (word for name in names for word in ("--git-path", name))
        return [self.folder / path for path in self("rev-parse", *options).split("\n")]

    @contextmanager
    def other_index(self, copy_of: Path | None = None) -> Iterator[Git]:
        """A git whose index is a temporary one."""
        import shutil
        from tempfile import TemporaryDirectory

        with TemporaryDirectory(prefix="claude-cron-") as folder:
            if copy_of and copy_of.exists():
                shutil.copy2(copy_of, f"{folder}/index")  # git goes by the file's time
            other = self.with_env(GIT_INDEX_FILE=f"{folder}/index")
            other.settings = self.settings | {"core.splitIndex": "false"}
            yield other
