"""A change to one task leaves alone what it does not name."""

import time

import pytest

from claude_cron.model.run import Run
from claude_cron.notify.targets import of_job
from claude_cron.store.job_files import JobFiles
from claude_cron.store.store import Store
from tests.rig.tools import MANUAL, Refused

NIGHTLY = {"type": "schedule", "cron": "0 3 * * *"}
LOG = {"type": "file", "path": "ok.log", "append": False, "format": "text"}


@pytest.fixture
def job(home):
    return lambda name: JobFiles(home.config / "cron").get(name).valid()


@pytest.fixture
def update(tools, job):
    def update(task, **updates):
        tools("update_task", id=task, updates=updates)
        return job(task)

    return update


def after_any(*names):
    return {"type": "dependency", "depends_on": list(names), "require_all": False}


def starts(name):
    return [{"type": "trigger_task", "task_id": name}]


def test_a_dependency_belongs_to_the_follower(tools, cron, update, job):
    tools.bash("build")
    tools.bash("deploy", trigger=after_any("build"))
    cron.job("mend", "true", after_failure="build", after="deploy", every="1h")
    update("build", on_success=[LOG], on_failure=[])
    assert (job("deploy").after_any, job("mend").after_failure) == (("build",), ("build",))
    assert tools.json("get_task", id="build")["on_success"] == [LOG]
    assert update("deploy", trigger=NIGHTLY).after_any == ()
    needs_build = {"type": "dependency", "depends_on": ["build"]}
    assert update("mend", trigger=needs_build).after == ("deploy", "build")


def test_a_handler_belongs_to_the_parent(tools, update, job):
    tools.bash("b")
    tools.bash("c")
    tools.bash("a", on_success=starts("b"))
    assert tools.json("get_task", id="b")["trigger"] == MANUAL
    for trigger in NIGHTLY, after_any("c"), after_any("a"), MANUAL, after_any("a", "c"):
        assert "a" in update("b", trigger=trigger).after_any
        assert tools.json("get_task", id="b")["trigger"] == trigger
        assert tools.json("get_task", id="a")["on_success"] == starts("b")
    update("a", on_success=[])
    assert job("b").after_any == ("a", "c")  # b has asked for it too
    update("a", on_success=starts("b"))
    update("b", trigger=MANUAL)
    update("a", on_success=[])
    assert job("b").after_any == ()


def test_handlers_add_to_the_default_alerts(tools, home, update, job):
    config = "notify: [{webhook: 'http://127.0.0.1:9/${KEY}', on: failure}, {file: all.md}]"
    home.write(".claude/cron/config.yaml", config)
    tools.bash("plain")
    defaults = of_job(job("plain"), base := home.config / "cron")
    tools.bash("logged", on_success=[LOG])
    update("plain", on_success=[LOG])
    for name in "plain", "logged":
        assert of_job(job(name), base)[1:] == defaults
        task = tools.json("get_task", id=name)
        assert (task["on_success"], task["on_failure"]) == ([LOG], [])
        assert len(update(name, on_failure=[LOG]).notify) == 3
        assert update(name, on_success=[], on_failure=[]).notify is None


def test_no_allowed_tools_is_a_restriction(tools, update, job):
    config = {"prompt": "hi", "allowed_tools": []}
    tools("add_task", name="a", type="subagent", task_config=config, trigger=MANUAL)
    assert job("a").permission_mode == "default"
    assert update("a", options={"retry": {"max_attempts": 1}}).permission_mode == "default"


def test_a_setting_goes_only_when_named(cron, update):
    limits = {"allowed_tools": ["Read"], "timeout": "10m", "claude_args": ["--disallowedTools=X"]}
    cron.job("a", "/look here", type="claude", model="haiku", **limits)
    a = update("a", task_config={"prompt": "more", "sdk_options": {"systemPrompt": "s"}})
    assert (a.prompt, a.allowed_tools, a.timeout, a.model) == ("more", ("Read",), 600, "haiku")
    assert "--disallowedTools=X" in a.claude_args
    a = update("a", task_config={"model": None}, options={"timeout": 1000, "allowed_tools": []})
    assert (a.model, a.timeout, a.allowed_tools, a.permission_mode) == (None, 1, (), "default")
    a = update("a", type="bash", task_config={"command": "true"})
    assert (a.type, a.timeout, a.permission_mode, a.claude_args) == ("shell", 1, None, ())


def test_a_schedule_keeps_its_meaning(tools, cron, update):
    cron.job("a", "true", schedule="0 9 13 * 5", timezone="Europe/Oslo")
    assert tools.json("get_task", id="a")["trigger"]["either_day"] is True
    later = {"type": "schedule", "cron": "0 10 13 * 5"}
    a = update("a", trigger=later)
    assert (a.schedule, a.timezone) == ("0 10 13 * 5", "Europe/Oslo")
    a = update("a", trigger=later | {"either_day": False, "timezone": None})
    assert (a.schedule, a.timezone) == ("0 10 13 * +5", None)


def test_blanks_and_the_past_are_refused(tools, cron, update):
    cron.job("a", "true", at="2020-01-01 10:00", enabled=False)
    blanks = [
        ("schedule", "cron", ""),
        ("interval", "every", " "),
        ("once", "at", ""),
        ("once", "at", "2020-01-02 10:00"),
        ("dependency", "depends_on", [""]),
        *(("file_watch", "path", blank) for blank in ("", [], [""])),
    ]
    for kind, key, value in blanks:
        with pytest.raises(Refused, match=rf"trigger\S*\.{key}"):
            tools.bash("b", trigger={"type": kind, key: value})
    for key in "enabled", "options":
        with pytest.raises(Refused, match=f"{key}: give"):
            update("a", **{key: None})
    a = update("a", options={"retry": {"max_attempts": 1, "initial_delay": 0, "max_delay": 0}})
    assert (a.enabled, a.retry_delay, a.retry_max_delay) == (False, 0.001, 0.001)


def test_what_feeds_a_privileged_job_is_guarded(tools, cron, update):
    cron.job("first", "true", hook="Stop")
    cron.job("second", "echo $PARENT_OUTPUT", after_any="first")
    cron.job("trusted", "true", secrets=["TOKEN"], after="second", after_failure="absent")
    attempts = [
        lambda: update("first", task_config={"command": "echo mine"}),
        lambda: update("second", task_config={"command": "echo mine"}),
        lambda: tools("delete_task", id="first"),
        lambda: tools.bash("absent"),
        lambda: tools.bash("other", on_success=starts("second")),
    ]
    for attempt in attempts:
        with pytest.raises(Refused, match="a say in trusted, which follows it and has secrets"):
            attempt()
    assert "Not started: first" in tools("trigger_hook", event="Stop")
    tools.bash("last", trigger=after_any("trusted"))


def test_a_new_task_inherits_no_counts(tools, cron, home, update):
    cron.job("a", "false")
    Store(home.config / "cron").history.save(
        Run(job="a", started_at=time.time() - 9, outcome="failed")
    )
    old = tools.json("get_task", id="a")
    update("a", description="mine")
    task = tools.json("get_task", id="a")
    assert (task["created_at"], task["failure_count"]) == (old["last_run"], 1)
    tools("delete_task", id="a")
    tools.bash("a")
    new = tools.json("get_task", id="a")
    assert (new["run_count"], new["failure_count"], new["last_run"]) == (0, 0, None)
    assert new["created_at"] > old["created_at"]
    assert tools.json("list_tasks")[0]["runs"] == 0


def test_a_hook_task_keeps_to_its_folder_until_it_is_told_otherwise(tools, update):
    hook, elsewhere = {"type": "hook", "event": "PostToolUse"}, {"file_path": "/other/y.css"}
    assert '"anywhere": true' in tools.bash("format", trigger=hook)
    assert "hears only of" in tools("trigger_hook", event="PostToolUse", context=elsewhere)
    assert update("format", trigger=hook | {"anywhere": True}).hook.anywhere
    assert update("format", trigger=hook | {"matcher": "Edit"}).hook.anywhere
    assert not update("format", trigger=hook | {"anywhere": False}).hook.anywhere


def test_keys_are_masked_and_an_update_keeps_them(tools, update):
    servers = {
        "local": {"command": "x", "env": {"KEY": "hunter2"}},
        "remote": {"url": "http://127.0.0.1:9", "headers": {"Key": "hunter3"}},
    }
    config = {"prompt": "hi", "env": {"KEY": "hunter1"}, "sdk_options": {"mcpServers": servers}}
    webhook = {"type": "webhook", "url": "http://127.0.0.1:9", "headers": {"Key": "hunter4"}}
    given = {"type": "subagent", "task_config": config, "trigger": MANUAL, "on_success": [webhook]}
    replies = [tools("add_task", name="a", **given), tools("get_task", id="a"), tools("list_tasks")]
    assert "hunter" not in "".join(replies)

    task = tools.json("get_task", id="a")
    assert task["task_config"]["env"] == {"KEY": "***"}
    task["task_config"]["env"]["NEW"] = "1"
    task["task_config"]["sdk_options"]["mcpServers"]["local"]["command"] = "y"
    task["on_success"].insert(0, LOG)
    job = update("a", **task)
    assert job.env == {"KEY": "hunter1", "NEW": "1"}
    assert all(part in job.claude_args[0] for part in ('"y"', "hunter2", "hunter3"))
    assert [each.headers for each in job.notify if each.kind == "webhook"] == [
        (("Key", "hunter4"),)
    ]

    moved = task["on_success"][1] | {"url": "http://127.0.0.1:10"}
    for changes in {"task_config": {"env": {"OTHER": "***"}}}, {"on_success": [moved]}:
        with pytest.raises(Refused, match="give the value itself"):
            update("a", **changes)
    with pytest.raises(Refused, match="give the value itself"):
        tools("add_task", name="copy", **given | {"task_config": task["task_config"]})


def test_a_reference_in_env_points_to_secrets(tools, cron):
    cron.job("a", 'echo "$KEY"', env={"KEY": "hunter2 ${TOKEN}"})
    for told in cron("validate").err, tools("update_task", id="a", updates={"description": "d"}):
        assert "name it in `secrets`" in told
        assert "hunter2" not in told
    assert cron.execute("a")["answer"] == "hunter2 ${TOKEN}"
