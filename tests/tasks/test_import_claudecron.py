"""`import claudecron`."""

import json
import sqlite3

import pytest

from claude_cron.store.jobs import JobFiles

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


@pytest.fixture
def source(home):
    """Its rows are still in the write-ahead log, as they are while claudecron runs."""
    (folder := home.config / "claudecron").mkdir()
    db = sqlite3.connect(folder / "tasks.db", isolation_level=None)
    columns = ", ".join(f'"{name}"' for name in COLUMNS.split())
    db.executescript(
        f"PRAGMA journal_mode = WAL; CREATE TABLE tasks ({columns}, enabled, created_at)"
    )
    usual = {"type": "bash", "task_config": {"command": "true"}, "trigger": {"type": "manual"}}
    for number, task in enumerate(TASKS):
        row = map((usual | task | {"id": f"id-{number}"}).get, COLUMNS.split())
        values = [json.dumps(each) if isinstance(each, dict | list) else each for each in row]
        db.execute(f"INSERT INTO tasks VALUES ({'?, ' * 10} 1, ?)", [*values, number])
    yield lambda: {path.name: path.read_bytes() for path in folder.glob("*[!m]")}
    db.close()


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


def test_another_file_is_named(cron, home):
    assert "there is no file" in cron("import", "claudecron").err
    assert "is not claudecron's" in cron("import", "claudecron", home.write("x", "text" * 99)).err
