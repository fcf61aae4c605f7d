"""`import claudecron`."""

import json
import sqlite3
from contextlib import closing

import pytest

from claude_cron.mcp.claudecron.importer import import_tasks
from claude_cron.notify.targets import of_job
from claude_cron.store.job_files import JobFiles

COLUMNS = "id name description type task_config trigger options conditions on_success on_failure"
TASKS = [
    {
        "name": "Back up: db/main",
        "task_config": {"command": "echo {{date}}", "cwd": "/"},
        "trigger": {"type": "schedule", "cron": "0 2 13 * 5"},
        "options": {"retry": {"max_attempts": 3, "initial_delay": 1500}},
        "on_failure": [{"type": "trigger_task", "task_id": "id-2"}],
    },
    {
        "name": "review",
        "type": "subagent",
        "task_config": {"prompt": "hi", "model": "claude-sonnet-4.5", "temperature": 1},
        "trigger": {"type": "dependency", "depends_on": ["id-0"]},
        "options": {"timeout": 90500},
        "on_failure": [{"type": "retry", "max_attempts": 3}],
    },
    {"name": "Review"},
    {"name": "odd", "type": "ai_prompt"},
    {"name": "taken"},
]


def database(path, tasks):
    """Its rows are still in the write-ahead log, as they are while claudecron runs."""
    db = sqlite3.connect(path, isolation_level=None)
    columns = ", ".join(f'"{name}"' for name in COLUMNS.split())
    db.executescript(
        f"PRAGMA journal_mode = WAL; CREATE TABLE tasks ({columns}, enabled, created_at)"
    )
    usual = {"type": "bash", "task_config": {"command": "true"}, "trigger": {"type": "manual"}}
    for number, task in enumerate(tasks):
        row = map((usual | task | {"id": f"id-{number}"}).get, COLUMNS.split())
        values = [json.dumps(each) if isinstance(each, dict | list) else each for each in row]
        db.execute(f"INSERT INTO tasks VALUES ({'?, ' * 10} 1, ?)", [*values, number])
    return closing(db)


@pytest.fixture
def source(home):
    (folder := home.config / "claudecron").mkdir()
    with database(folder / "tasks.db", TASKS):
        yield lambda: {path.name: path.read_bytes() for path in folder.glob("*[!m]")}


@pytest.fixture
def imported(home, tools):
    """Imports in this process. Returns the jobs, and what was said."""

    def imported(*tasks):
        files, said = JobFiles(home.config / "cron"), []
        with database(path := home.path / "tasks.db", tasks):
            import_tasks(path, files, False, said.append)
        return {file.name: file.job for file in files}, "\n".join(said)

    return imported


def test_tasks_keep_their_meaning(cron, home, source):
    taken, before = cron.job("taken", "mine"), source()
    files = JobFiles(home.config / "cron")
    assert "timezone: UTC" in cron("import", "claudecron", "--dry-run").out
    assert files.names() == ["taken"]

    done = cron("import", "claudecron")
    backup, review, second = (files.get(n).job for n in ("back-up-db-main", "review", "review.2"))
    assert (backup.schedule, backup.timezone, backup.timeout) == ("0 2 13 * +5", "UTC", 120)
    assert (backup.retries, backup.retry_delay, review.retries) == (3, 1.5, 2)
    assert (review.after, second.after_failure) == ((backup.name,), (backup.name,))
    assert (review.timeout, review.model, review.permission_mode) == (
        90.5,
        "claude-sonnet-4-5",
        None,
    )
    assert not any(job.enabled for job in (backup, review, second))
    for line in "bypassed all permissions", "temperature", "import odd: type", "Imported 3 of 5":
        assert line in done.out
    assert done.status == 1
    assert taken.read_text().endswith("mine\n")
    assert source() == before
    run = cron.execute(backup.name)
    assert run["answer"] == run["started_at"][:10]
    assert cron("import", "claudecron").out.count("imported before") == 3


def test_no_link_leads_to_an_unrelated_job(cron, imported):
    cron.job("build", "mine")
    jobs, said = imported(
        {"name": "Build", "on_failure": [{"type": "trigger_task", "task_id": "id-3"}]},
        {"name": "deploy", "trigger": {"type": "dependency", "depends_on": ["id-0"]}},
        {"name": "tell", "trigger": {"type": "dependency", "depends_on": ["id-1"]}},
        {"name": "mend"},
        {"name": "other", "on_success": [{"type": "trigger_task", "task_id": "id-0"}]},
    )
    assert list(jobs) == ["build", "other"]
    for line in "deploy: it follows build", "tell: it follows deploy", "build is not among":
        assert line in said


def test_handlers_stay_handlers_and_keep_the_alerts(home, tools, imported):
    home.write(".claude/cron/config.yaml", "notify: {file: alerts.log, on: failure}")
    link = {"type": "trigger_task", "task_id": "id-1"}
    handlers = [{"type": "file", "path": "log"}, link]
    jobs, _ = imported({"name": "a", "on_success": handlers}, {"name": "b"})
    assert [target.address for target in of_job(jobs["a"], home.config / "cron")] == [
        "log",
        "alerts.log",
    ]
    assert tools.json("get_task", id="a")["on_success"][1] == link | {"task_id": "b"}


def test_relative_paths_stay_in_the_servers_folder(home, imported):
    ready = {"bash": "cat state", "operator": "==", "value": "ready"}
    task = {
        "name": "a",
        "task_config": {"command": "true", "cwd": "/srv"},
        "trigger": {"type": "file_watch", "path": "./src"},
        "conditions": {"skip_if_file_exists": "hold", "only_if_git_dirty": True, "only_if": ready},
        "on_success": [{"type": "file", "path": "out.log"}],
    }
    jobs, said = imported(task)
    job, folder = jobs["a"], home.project
    assert (job.workdir, job.watch[0]) == ("/srv", f"{folder}/src")
    assert job.notify[0].address == f"{folder}/out.log"
    assert [str(folder) in gate for gate in job.enabled_if] == [True] * 3
    assert f"check that this was {folder}" in said


def test_what_javascript_takes_is_taken(imported):
    config = {"command": "true", "env": {"PORT": 3000, "CI": True}}
    hook = {"type": "hook", "event": "PreToolUse", "conditions": {"file_pattern": "(?<ext>ts)$"}}
    jobs, _ = imported(
        {"name": "a", "trigger": {"type": "schedule", "cron": "0 9 * January,September Monday"}},
        {"name": "b", "task_config": config, "trigger": hook},
    )
    assert jobs["a"].schedule == "0 9 * Jan,Sep Mon"
    assert (jobs["b"].env, jobs["b"].hook.path) == ({"PORT": "3000", "CI": "true"}, "(?P<ext>ts)$")
    assert jobs["b"].hook.anywhere


def test_a_dry_run_shows_no_value_of_env(cron, home):
    task = {"name": "a", "task_config": {"command": "true", "env": {"KEY": "hunter2"}}}
    with database(path := home.path / "tasks.db", [task]):
        shown = cron("import", "claudecron", path, "--dry-run").out
    assert ("KEY" in shown, "hunter2" in shown) == (True, False)


def test_another_file_is_named(cron, home):
    assert "there is no file" in cron("import", "claudecron").err
    assert "is not claudecron's" in cron("import", "claudecron", home.write("x", "text" * 99)).err
