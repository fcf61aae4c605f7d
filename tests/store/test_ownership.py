"""The base directory may be a folder of the user's. We delete and overwrite only what we made."""

import json
import os
import subprocess
import uuid

import pytest

from claude_cron.engine.retention import prune
from claude_cron.model.outcome import Outcome
from claude_cron.model.run import Run
from claude_cron.store.store import Store
from claude_cron.store.transcripts import Transcripts
from tests.rig.tools import connect, over_stdio

LONG_AGO = 1_000_000_000


def old_file(path, text="{}"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (LONG_AGO, LONG_AGO))
    return path


def test_the_users_own_files_are_left_as_they_were(cron, home):
    session = uuid.uuid4()
    theirs = {
        "live/page.ex": "defmodule Page",
        "live/components/menu.ex": "defmodule Menu",
        "live/list.json": json.dumps(["list.json", str(home.project / "src"), []]),
        "src/main.ex": "main",
        "transcripts/talk.jsonl": "{}",
        "transcripts/talk/slides.txt": "slides",
        f"transcripts/{session}.jsonl": "{}",
        "events/2026.json": '{"party": true}',
        "events/7.part": "the seventh part",
        "events/old/notes.txt": "notes",
        "events/Stop": "a bus stop",
        "events/Notification": "a template",
        ".retention": "seven years",
    }
    paths = [old_file(home.project / name, text) for name, text in theirs.items()]
    home.env["CLAUDE_CRON_DIR"] = "."
    assert cron.run("go")["outcome"] == "ok"
    cron("new", "a", "true", "--type=shell", "--hook=Stop")
    assert cron.daemon().stop().status == 0
    assert [path.read_text() for path in paths] == list(theirs.values())
    assert not (home.project / ".gitignore").exists()


@pytest.mark.parametrize(
    ("name", "commands"),
    [("paused", ["pause --all", "unpause --all"]), ("locks/daemon", ["start"])],
)
def test_a_file_that_is_in_our_way_is_named_and_kept(cron, home, name, commands):
    path = home.write(f".claude/cron/{name}", "mine")
    done = [cron(*command.split()) for command in commands]
    assert (done[-1].status, path.read_text()) == (2, "mine")
    assert str(path) in done[-1].err


def test_a_transcript_that_we_put_away_is_pruned_from_among_the_users(tmp_path):
    theirs = old_file(tmp_path / "transcripts/talk.jsonl")
    Transcripts(tmp_path).put_away(old_file(tmp_path / "projects/a.jsonl"))
    Transcripts(tmp_path).put_away(old_file(tmp_path / "projects/talk.jsonl"))
    os.utime(ours := theirs.with_name("a.jsonl"), (LONG_AGO, LONG_AGO))
    prune(Store(tmp_path))
    assert (ours.exists(), theirs.stat().st_mtime) == (False, LONG_AGO)


@pytest.mark.parametrize("shared", [False, True], ids=["our folder", "the user's folder"])
def test_transcripts_from_the_first_release_are_found_and_pruned(tmp_path, shared):
    history, folder = Store(tmp_path).history, tmp_path / "transcripts"
    folder.mkdir(0o700)
    resumed, expired, cut_off = (old_file(folder / f"{uuid.uuid4()}.jsonl") for _ in range(3))
    old_file(expired.with_suffix("") / "subagents/agent-1.jsonl")
    for path in resumed, expired:
        history.save(Run(job="j", started_at=LONG_AGO, outcome=Outcome.OK, session_id=path.stem))
    if shared:
        old_file(folder / "talk.jsonl")
    assert Transcripts(tmp_path).bring_back(tmp_path / "projects" / resumed.name)
    prune(Store(tmp_path))
    left = {path.name for path in folder.glob("[!.]*")}
    assert left == ({"talk.jsonl", cut_off.name} if shared else set())


@pytest.mark.parametrize("first", ["new a true --type=shell", "pause --all", "status", "mcp"])
def test_a_base_directory_that_we_make_lets_only_job_files_into_git(cron, home, first):
    if first == "mcp":
        with connect(over_stdio(home)) as tools:
            tools("list_executions")
    else:
        cron(*first.split())
    cron.job("a", "true")
    cron.execute("a")
    for name in ".env", "config.yaml", "memory/a/summary.md", "removed/b.1.md":
        home.write(f".claude/cron/{name}", "private")
    script = "git init -q && git add cron && git ls-files"
    listed = subprocess.check_output(script, shell=True, cwd=home.config, env=home.env, text=True)
    assert listed.split() == ["cron/.gitignore", "cron/a.md"]
