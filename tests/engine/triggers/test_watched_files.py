"""Which things done to real files count as changes, by either source of notices."""

import errno
import os
import shutil
import signal
from itertools import count

import pytest
from watchdog import events

from claude_cron.engine.triggers.watched_files import WatchedFiles, note_change
from claude_cron.system.notices import Notice, NoticeKind
from claude_cron.system.notices.streams import Streams
from claude_cron.system.operating_system import SYSTEM
from claude_cron.system.reactor import Reactor
from tests.rig.user import eventually


def finish(steps):
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return end.value


class Watching:
    def __init__(self, folder, reactor, source):
        self.folder, self.source, self._reactor = folder, source, reactor
        self.notices, self._marks, self.files = [], count(), None

    def start(self, *globs):
        self.write("src/old.ts")
        self.files = WatchedFiles(globs, str(self.folder), self.source, self._hear, lambda _: False)
        assert not finish(self.files.update([])).changes

    def write(self, name):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("text")
        os.utime(path, (1000, 1000))
        return path

    def changes(self, mark_in="src"):
        """All since the last call. Notices come in order, so a file that is made now ends them."""
        mark, changes = self.write(f"{mark_in}/mark-{next(self._marks)}.ts"), {}

        def has_seen_mark():
            self._reactor.step(0)
            notices = [self.notices.pop(0) for _ in range(len(self.notices))]
            for path, kind in finish(self.files.update(notices)).changes.items():
                note_change(changes, os.path.relpath(path, self.folder), kind)
            return os.path.relpath(mark, self.folder) in changes

        eventually(has_seen_mark)
        return {path: kind for path, kind in changes.items() if "mark-" not in path}

    def _hear(self, notice):
        self.notices.append(notice)


@pytest.fixture(params=["this system's", "watchdog's"])
def watching(request, tmp_path):
    handlers = {number: signal.getsignal(number) for number in signal.Signals}
    reactor = Reactor()
    source = Streams() if request.param == "watchdog's" else SYSTEM.notice_source(reactor)
    yield (watching := Watching(tmp_path, reactor, source))
    finish(watching.files.close())
    signal.set_wakeup_fd(-1)
    for number, handler in handlers.items():
        if signal.getsignal(number) is not handler:
            signal.signal(number, handler)


def set_xattr(path):
    try:
        os.setxattr(path, "user.tag", b"red")
    except AttributeError, OSError:
        pytest.skip("no extended attributes can be set here")


@pytest.mark.parametrize(
    ("action", "kind"),
    [
        (lambda path: path.touch(), "change"),
        (lambda path: os.utime(path, (5, 5)), "change"),
        (lambda path: (path.touch(), path.chmod(0o600)), "change"),
        (lambda path: path.write_text("else"), "change"),
        (lambda path: path.unlink(), "unlink"),
        (lambda path: path.chmod(0o755), None),
        (lambda path: os.chown(path, os.getuid(), os.getgid()), None),
        (lambda path: os.utime(path, (5, 1000)), None),
        (lambda path: os.link(path, path.parent.parent / "link"), None),
        (lambda path: path.parent.chmod(0o700), None),
        (lambda path: path.with_name(".DS_Store").write_text("view"), None),
        (lambda path: path.with_name("._old.ts").write_text("attributes"), None),
        (set_xattr, None),
    ],
    ids=[
        *("touch", "back-date", "touch and chmod", "write", "delete", "chmod", "chown"),
        *("access time", "hard link", "folder's chmod", ".DS_Store", "AppleDouble", "xattr"),
    ],
)
def test_what_counts_as_a_change(watching, action, kind):
    watching.start("src")
    action(watching.folder / "src/old.ts")
    assert watching.changes() == ({"src/old.ts": kind} if kind else {})


def test_a_chmod_that_fsevents_reports_with_the_flags_of_an_earlier_write(tmp_path):
    streams, notices = Streams(), []
    (path := tmp_path / "a.ts").touch()
    eventually(lambda: path.chmod(0o600) or path.stat().st_ctime_ns > path.stat().st_mtime_ns)
    streams.add(str(tmp_path), notices.append)
    stream = streams._covering(str(tmp_path))
    for event in events.FileCreatedEvent, events.FileModifiedEvent:
        stream.dispatch(event(str(path)))
    streams.remove(str(tmp_path), notices.append)
    assert set(notices) == {Notice(NoticeKind.MAYBE, str(path))}
    assert not stream.observer.should_keep_running()


def test_a_renamed_folder_is_watched_under_its_new_name(watching):
    watching.write("src/a/deep/x.ts")
    watching.start("src/**/*.ts")
    (watching.folder / "src/a").rename(watching.folder / "src/b")
    found = watching.changes()
    assert (found["src/a"], found["src/b/deep/x.ts"]) == ("unlink", "add")
    watching.changes()
    (watching.folder / "src/b/deep/x.ts").unlink()
    assert watching.changes() == {"src/b/deep/x.ts": "unlink"}


def test_a_root_that_is_made_anew(watching):
    watching.start("out/dist/**")
    for name in "first", "second":
        shutil.rmtree(watching.folder / "out", ignore_errors=True)
        watching.write(f"out/dist/deep/{name}")
        assert watching.changes("out/dist")[f"out/dist/deep/{name}"] == "add"
        (watching.folder / f"out/dist/deep/{name}").unlink()
        assert watching.changes("out/dist")[f"out/dist/deep/{name}"] == "unlink"


def test_after_lost_notices_only_what_has_changed_is_reported(watching):
    kept, deleted = watching.write("src/kept.ts"), watching.write("src/deep/deleted.ts")
    watching.start("src")
    kept.chmod(0o600)
    shutil.rmtree(deleted.parent)
    added = watching.write("src/new/added.ts")
    found = finish(watching.files.update([Notice(NoticeKind.LOST, "")]))
    assert found.changes == {str(deleted): "unlink", str(added): "add"}


def test_folders_that_are_left_out_take_no_watch(watching, monkeypatch):
    for name in "node_modules/a/x.ts", "made/x.ts", "lib/x.ts":
        watching.write(f"src/{name}")
    added = []
    monkeypatch.setattr(watching.source, "add", lambda folder, _: added.append(folder))
    watching.start("src/**/*.ts", "!src/made")
    assert added == [f"{watching.folder}/src", f"{watching.folder}/src/lib"]


def test_a_tree_that_uses_up_the_watches_gives_them_back_and_is_scanned(watching, monkeypatch):
    def add(folder, _):
        if len(watched) == 3:
            raise OSError(errno.ENOSPC, "no more")
        watched.add(folder)

    watched, files = set(), [watching.write(f"src/{number}/a.ts") for number in range(9)]
    monkeypatch.setattr(watching.source, "add", add)
    monkeypatch.setattr(watching.source, "remove", lambda folder, _: watched.discard(folder))
    watching.start("src")
    assert watched == {f"{watching.folder}/src"}
    files[5].touch()
    found = finish(watching.files.update([]))
    assert found.changes == {str(files[5]): "change"}
    assert "(no more); trying again each minute" in found.trouble
