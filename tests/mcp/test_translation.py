"""What a task's text means once it is a job's."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from claude_cron.mcp.claudecron.dialect import our_cron, our_pattern, their_cron
from claude_cron.mcp.claudecron.gates import as_conditions, as_gates
from claude_cron.mcp.claudecron.schema import Conditions
from claude_cron.mcp.claudecron.templates import our_script
from claude_cron.model.variables import fill_script


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("*/5 9-17 * * 1-5", "*/5 9-17 * * 1-5"),
        ("0 0 */2 */3 *", "0 0 2-31/2 3-12/3 *"),
        ("30 1-59/20 0 13 * fri", "30 20-59/20 0 13 * +fri"),
        ("0 9 * January,SEPTEMBER Monday-friday", "0 9 * Jan,SEP Mon-fri"),
        ("0 9 * * Monday-Friday/2", "0 9 * * 2-5/2"),
        ("@daily", "@daily"),
    ],
)
def test_cron(theirs, ours):
    assert our_cron(theirs) == our_cron(ours) == ours


@pytest.mark.parametrize(
    ("ours", "theirs", "either_day"),
    [
        ("0 9 13 * 5", "0 9 13 * 5", True),
        ("0 9 13 * +5", "0 9 13 * 5", False),
        ("*/5 9 */10 */6 *", "*/5 9 1,11,21,31 1,7 *", False),
    ],
)
def test_a_jobs_cron_is_shown_with_its_meaning(ours, theirs, either_day):
    assert their_cron(ours) == (theirs, either_day)
    assert their_cron(our_cron(theirs, either_day)) == (theirs, either_day)


def test_javascript_patterns():
    assert our_pattern(r"(?<ext>\.ts)[^]\k<ext>") == r"(?P<ext>\.ts)[\s\S](?P=ext)"
    assert our_pattern(same := r"(?<=a)(?<!b)[(?<]\(?<c(?P<d>e)") == same


NAMES = {"task_id": "a-b", "task_name": "$(exit)';  *"}


def output_of(command, program="/bin/sh"):
    script, lost = our_script(command, NAMES)
    assert not lost
    script = fill_script(script, NAMES | {"date": "2027-03-14", "file_path": "a.ts"})
    env = {"TASK_NAME": NAMES["task_name"], "FILE_PATH": "`x`", "PATH": "/usr/bin:/bin"}
    return subprocess.check_output([program, "-c", script], env=env, text=True).rstrip()


@pytest.mark.parametrize(
    "command",
    [
        "cat <<'EOF'\n%s\nEOF",
        "cat <<EOF | tail -1\nit's\n%s\nEOF",
        "# don't\necho %s ''",
        "echo \"$(echo '%s')\"",
        "sh -c 'echo %s'",
    ],
)
@pytest.mark.processes
def test_plain_words_are_filled_in_anywhere(command):
    assert output_of(command % "{{date}}.{{task_id}}") == "2027-03-14.a-b"


@pytest.mark.processes
def test_plain_words_are_filled_in_any_language():
    script = "#!/usr/bin/env python3\nprint('{{date}} {{ date }} {{other}}')"
    assert output_of(script, sys.executable) == "2027-03-14 {{ date }} {{other}}"


@pytest.mark.processes
def test_free_text_stays_text():
    script = """#!/bin/sh\ncd /; echo {{task_name}} "it's {{task_name}}" 'a; "{{file_path}}'"""
    assert output_of(script) == """$(exit)';  * it's $(exit)';  * a; "`x`"""
    assert fill_script("{{task_name}} {{file_path}}", NAMES | {"file_path": "a"}).count("{{") == 2


@pytest.mark.parametrize(
    "command",
    [
        "sh -c 'true; echo {{file_path}}'",
        "ssh host echo {{file_path}}",
        "echo {{file_path}} | sh",
        "echo $(( {{file_path}} ))",
        "# don't\necho {{file_path}} ''",
        "cat <<'EOF'\necho {{file_path}}\nEOF",
        "#!/usr/bin/env php\necho '{{file_path}}';",
    ],
)
def test_free_text_is_refused_where_it_could_run(command):
    script, (lost,) = our_script(command, NAMES)
    assert (script, 'use "$FILE_PATH"' in lost) == (command, True)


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
@pytest.mark.processes
def test_conditions_are_gates_and_read_back(key, value, is_open, tmp_path):
    conditions = {key: window(*value) if key == "time_window" else value}
    (tmp_path / "a $(b)").touch()
    (gate,) = as_gates(Conditions(**conditions))
    env = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)}
    status = subprocess.call(["/bin/sh", "-c", f"git init -q; {gate}"], cwd=tmp_path, env=env)
    assert status == (0 if is_open else 1)
    assert as_conditions([gate, "make -q"]) == conditions
