"""A job's own worktree: its names and locks, and creating and removing it."""

import os
import re
import shlex
import shutil
import time
from contextlib import suppress
from pathlib import Path
from zlib import crc32

from claude_cron.model.errors import UserError
from claude_cron.model.text import ending, one_line
from claude_cron.system.command import Shell
from claude_cron.system.files import delete_tree, move_into, write_atomically
from claude_cron.system.locks import FairLock, SharedLock
from claude_cron.workspace import populate
from claude_cron.workspace.git import SETTINGS, TIMEOUT, Git, GitError, command_line
from claude_cron.workspace.record import Record
from claude_cron.workspace.repository import BRANCHES, Repository

_IGNORE_HEADER = (
    "# Written by claude-cron, to keep its worktrees out of `git status`.\n/.gitignore\n"
)
_LONGEST_REF_UPDATE = 1  # seconds
# Claude Code writes these by itself.
_NEVER_WORK = ".claude/scheduled_tasks.lock", ".claude/worktrees"


def worktree_name(job: str, job_key: str) -> str:
    """The job's name, or one like it if git or Claude Code would not take that."""
    is_plain = re.fullmatch(r"\w[\w-]*(\.[\w-]+)*", job, re.ASCII) and not job.endswith(".lock")
    if is_plain and len(job) <= 60:
        return job
    words = "-".join(re.findall(r"\w+", job, re.ASCII))[:48].rstrip("-")
    return f"{words or 'job'}-{crc32(os.fsencode(job_key)):08x}"


class Worktree:
    def __init__(self, repository: Repository, name: str, owner: str) -> None:
        self.repository, self.name, self._owner = repository, name, owner
        self.path, self.branch = repository.worktrees / name, f"claude-cron/{name}"
        self.ref = BRANCHES + self.branch
        self.own_files = repository.common_dir / "claude-cron" / name
        self.lock = FairLock(self.own_files / "busy")  # held for a run, `accept` and `reject`
        self.users = SharedLock(self.own_files / "users")  # held by each process that runs the job
        self.record = Record()
        self._git_dir: Path | None = None

    @property
    def workdir(self) -> str:
        return str(self.path / self.repository.subfolder)

    @property
    def is_ours(self) -> bool:
        return self.record.owner == self._owner

    @property
    def exists(self) -> bool:
        return bool(self.is_ours and self.record.is_ready and self._git_dir and self.path.is_dir())

    @property
    def is_locked(self) -> bool:
        """As by `git worktree lock`, which asks that it be left in place."""
        return bool(self._git_dir and (self._git_dir / "locked").exists())

    @property
    def git_dir(self) -> Path:
        assert self._git_dir
        return self._git_dir

    @property
    def git(self) -> Git:
        """It is told where it is: without the `.git` link, it would find the user's checkout."""
        location = {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(self.path)}
        git = self.repository.git.at(self.path.resolve())
        return git.with_env(**location, GIT_OPTIONAL_LOCKS="1")

    @property
    def local_paths(self) -> list[str]:
        """What lives in the worktree as an ignored file would."""
        record = self.record
        return [*record.copied, *record.from_setup, *record.hidden, *_NEVER_WORK]

    def saved_ref(self, label: str) -> str:
        return f"refs/claude-cron/{self.name}/{label}"

    def private_folder(self, label: str) -> Path:
        return self.own_files / "private" / label

    def tip(self) -> str | None:
        return self.repository.git.resolve(self.ref)

    def is_index_touched(self) -> bool:
        """Whether the index has been written since `note_index`."""
        return self._index_stamp() != self.record.index_seen

    def note_index(self) -> None:
        self.record.index_seen = self._index_stamp()

    def load(self) -> None:
        """Read what another process may have changed."""
        self.record = Record.load(self.own_files / "record.json")
        self._git_dir = self._find_git_dir()

    def take_over(self) -> None:
        """With the lock held: read the record, and clear what a git that was killed has locked."""
        self.load()
        common = self.repository.common_dir
        locks = [*common.glob(self.saved_ref("*.lock")), *common.glob(f"{self.ref}.lock")]
        if locks and self.is_ours:
            time.sleep(_LONGEST_REF_UPDATE)  # the user may be committing just now
            for lock in locks:
                lock.unlink(missing_ok=True)

    def save(self) -> None:
        if self.record != Record.load(path := self.own_files / "record.json"):
            self.record.save(path)

    def check_ownership(self) -> None:
        """Raises UserError if the folder or the branch is there, and is not this job's."""
        self._repair_after_move()
        taken = ""
        if self.path.is_symlink() or (self._has_files() and not self._is_our_folder()):
            taken = f"the folder {self.path}"
        elif not self.is_ours and self.tip():
            taken = f"the branch {self.branch}"
        if taken:
            whose = "belongs to another job" if self.record.owner and not self.is_ours else ""
            problem = f"{taken} {whose or 'was not made for this job'}"
            raise UserError(f"{problem}; move it out of the way, or give the job another name")

    def create(self, shell: Shell) -> None:
        """Make the folder, and the branch unless it is there. The user's hooks apply."""
        repository = self.repository
        repository.check_version()
        if self.is_ours and self.tip():
            target = [str(self.path), self.branch]
        else:
            head, base = repository.head(), repository.current_branch()
            target = ["-b", self.branch, str(self.path), head]
            self.record = Record(self._owner, base=base, settled=head, base_seen=head)
        self._delete_folder()
        self.save()
        self.hide()
        command = shlex.join(command_line(SETTINGS, "worktree", "add", *target))
        done = Shell(shell.reactor, str(repository.checkout), shell.env).run(command, TIMEOUT)
        self._git_dir = self._find_git_dir()
        if done.status != 0:
            raise GitError(f"`git worktree add` failed: {one_line(ending(done.output, 300), 301)}")
        self.record.copied = populate.copy_included(repository.git, self.path)
        populate.check_out_submodules(self.git, repository.checkout, set())
        self.record.is_ready = True
        self.save()

    def remove(self, tip: str | None) -> None:
        """Delete the folder, and the branch if it is still at that commit."""
        self._delete_folder()
        if tip and not self.repository.checkout_of(self.branch):
            self.repository.git("update-ref", "-d", self.ref, tip)
        self.record = Record()
        self.save()
        self._unhide()

    def hide(self) -> None:
        """Keep the folder out of the user's `git status`, without editing a file of theirs."""
        file, line = self.path.with_name(".gitignore"), f"/{self.name}/\n"
        text = file.read_text("utf-8", "replace") if file.exists() else _IGNORE_HEADER
        if text.startswith(_IGNORE_HEADER) and line not in text:
            # All of ours, since another job may be writing the file at this moment.
            lines = (f"/{name}/\n" for name in sorted(os.listdir(self.own_files.parent)))
            file.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(file, (_IGNORE_HEADER + "".join(lines)).encode(), 0o644)

    def repair_link(self, private: Path) -> None:
        """A run can delete the `.git` link, or put a repository of its own there."""
        if not self._has_link():
            self.path.mkdir(parents=True, exist_ok=True)
            if os.path.lexists(link := self.path / ".git"):
                move_into(private, self.path, ".git")
            link.write_bytes(b"gitdir: " + os.fsencode(self.git_dir) + b"\n")

    def drop_claudes_lock(self) -> None:
        """Claude Code locks the worktree that it opens, and leaves it so when it is ended."""
        if self.is_locked:
            with suppress(OSError):
                lock = self.git_dir / "locked"
                if holder := re.match(rb"claude session .*\(pid (\d+)", lock.read_bytes()):
                    try:
                        os.kill(int(holder[1]), 0)
                    except ProcessLookupError:
                        lock.unlink()

    def _repair_after_move(self) -> None:
        """A worktree and its repository name each other by absolute paths."""
        if self.is_ours and self.record.is_ready and not self._git_dir and self.path.is_dir():
            self.repository.git.attempt("worktree", "repair", str(self.path))
            self._git_dir = self._find_git_dir()

    def _has_files(self) -> bool:
        return self.path.exists() and any(self.path.iterdir())

    def _is_our_folder(self) -> bool:
        """Its link may be missing while it is made, and after a run has broken it."""
        may_lack_link = self.record.journal or not self.record.is_ready
        return bool(self.is_ours and self._git_dir and (may_lack_link or self._has_link()))

    def _index_stamp(self) -> str:
        with suppress(OSError):
            found = (self.git_dir / "index").stat()
            return f"{found.st_mtime_ns} {found.st_ino} {found.st_size}"
        return ""

    def _has_link(self) -> bool:
        with suppress(OSError):
            target = os.fsdecode((self.path / ".git").read_bytes()).removeprefix("gitdir:").strip()
            return os.path.samefile(self.path / target, self.git_dir)
        return False

    def _find_git_dir(self) -> Path | None:
        link = os.path.realpath(self.path / ".git")
        for file in self.repository.common_dir.glob("worktrees/*/gitdir"):
            with suppress(OSError):
                if os.path.realpath(file.parent / os.fsdecode(file.read_bytes()).strip()) == link:
                    return file.parent
        return None

    def _delete_folder(self) -> None:
        """Not by `git worktree prune`, which would also forget the user's on an absent disk."""
        record = self.record
        record.is_ready, record.setup, record.reading = False, 0, None
        record.copied, record.from_setup, record.hidden = [], [], []
        if self._git_dir:
            self.save()
            delete_tree(self.path)
            shutil.rmtree(self._git_dir)
            self._git_dir = None

    def _unhide(self) -> None:
        folder, file = self.path.parent, self.path.with_name(".gitignore")
        with suppress(OSError):
            if os.listdir(folder) == [file.name] and _is_our_ignore_file(file):
                file.unlink()
            folder.rmdir()
            folder.parent.rmdir()


def _is_our_ignore_file(file: Path) -> bool:
    return file.read_bytes().startswith(_IGNORE_HEADER.encode())


def job_worktree(repository: Repository, base: Path, job: str, job_key: str) -> Worktree:
    worktree = Worktree(repository, worktree_name(job, job_key), f"{base.resolve()}:{job_key}")
    worktree.load()
    return worktree
