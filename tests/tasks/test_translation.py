"""What a task's text means once it is a job's."""

import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from claude_cron.tasks.dialect import our_cron, our_script
from claude_cron.tasks.gates import as_conditions, as_gates
from claude_cron.tasks.shapes import Conditions


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("*/5 9-17 * * 1-5", "*/5 9-17 * * 1-5"),
        ("0 0 */2 */3 *", "0 0 2-31/2 3-12/3 *"),
        ("30 1-59/20 0 13 * fri", "30 20-59/20 0 13 * +fri"),
        ("@daily", "@daily"),
    ],
)
def test_cron(theirs, ours):
    assert our_cron(theirs) == our_cron(ours) == ours


def test_templates_in_a_command_stay_text():
    script = our_script("""echo {{year}} "it's {{task_name}}" 'a "{{task_name}}' {{other}}""")
    env = {"RUN_YEAR": "2027", "TASK_NAME": "$(exit)';"}
    output = subprocess.check_output(["/bin/sh", "-c", script], env=env, text=True)
    assert output == """2027 it's $(exit)'; a "$(exit)'; {{other}}\n"""


def compare(bash, operator, value):
    return {"bash": bash, "operator": operator, "value": value}


def window(start, end):
    clock = (f"{datetime.now(UTC) + timedelta(hours=hours):%H:%M}" for hours in (start, end))
    return dict(zip(("start", "end"), clock, strict=True), timezone="UTC")


@pytest.mark.parametrize(
    ("key", "value", "is_open"),
    [
        ("only_if_file_exists", "a $(b)", True),
        ("skip_if_file_exists", "a $(b)", False),
        ("only_if_git_dirty", True, True),
        ("only_if", compare('echo "  it\'s " # why', "==", "it's"), True),
        ("only_if", compare("echo 1.0", "==", "1"), False),
        ("only_if", compare("echo 10.5", ">", "9"), True),
        ("only_if", compare("echo none", "<", "9"), False),
        ("only_if", compare("echo a; false", "!=", "b"), False),
        ("skip_if", compare("echo a; false", "==", "a"), True),
        ("skip_if", compare("echo -3", "<=", "-3"), False),
        ("time_window", (-1, 1), True),
        ("time_window", (1, -1), False),
        ("time_window", (2, 1), True),
    ],
)
def test_conditions_are_gates_and_read_back(key, value, is_open, tmp_path):
    conditions = {key: window(*value) if key == "time_window" else value}
    (tmp_path / "a $(b)").touch()
    (gate,) = as_gates(Conditions(**conditions))
    env = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)}
    status = subprocess.call(["/bin/sh", "-c", f"git init -q; {gate}"], cwd=tmp_path, env=env)
    assert status == (0 if is_open else 1)
    assert as_conditions([gate, "make -q"]) == conditions
