"""Commands that need no Claude, and input that is refused before one starts."""

import json
from pathlib import Path

import jsonschema
import pytest

from claude_cron import __version__


@pytest.mark.parametrize(
    ("arguments", "status", "advice"),
    [
        (["restart", "1h", "go", "0"], 2, "longer than zero"),
        (["clear", "soon", "go"], 2, "like 30s"),
        (["restart", "-5m", "go"], 2, "not a duration"),
        (["compact"], 2, "for example: claude-cron compact 2h"),
        (["run", " "], 2, "PROMPT is empty"),
        (["run", "exit"], 2, "request to quit"),
        (["restart", "5m", "two", "words"], 2, "in quotes"),
        (["run", "go", "--workdir", "nowhere"], 2, "no folder"),
        (["run", "--prompt-file", "nowhere"], 2, "cannot read nowhere"),
        (["run", "go", "--max-runs", "2"], 2, "--max-runs"),
        (["clear", "1h", "go", "--until", "2020-01-01"], 2, "has passed"),
        (["run", "go", "--", "--settings", "{"], 2, "--settings needs"),
        (["run", "go", "--claude", "nosuch"], 127, "is not in "),
        (["hisory"], 2, "did you mean history?"),
        (["exec", "nosuch"], 2, "there is no job"),
        (["logs", "7"], 2, "there is no run 7"),
    ],
)
def test_bad_input_gets_one_line_of_advice(cron, api, arguments, status, advice):
    done = cron(*arguments)
    (line,) = done.err.splitlines()
    assert (done.status, done.out) == (status, "")
    assert advice in line
    assert not api.requests


def test_version(cron):
    assert cron("-v").out == cron("run", "--version").out == f"claude-cron {__version__}\n"


def test_life_of_a_job(cron, home):
    assert "claude-cron new" in cron().out
    made = cron("new", "digest", "--schedule", "15 7 * * mon", "--timezone", "Asia/Tokyo", "sum up")
    assert "At 07:15 on Monday" in made.out
    times = json.loads(cron("next", "digest", "-n", 2, "--from", "2027-01-01", "--json").out)
    assert times == ["2027-01-04T07:15:00+09:00", "2027-01-11T07:15:00+09:00"]

    path = home.config / "cron/digest.md"
    before = path.read_text()
    cron("pause", "digest")
    assert "paused" in cron().out
    cron("unpause", "digest")
    assert path.read_text() == before
    assert "daemon is not running" in cron().out

    home.env["EDITOR"] = str(home.write("ed", '#!/bin/sh\necho > "$1"\n', 0o755))
    assert cron("edit", "digest").status == 1
    checked = cron("validate")
    assert (checked.status, checked.out) == (1, "0 valid, 1 invalid\n")
    assert checked.err.startswith(f"{path}:1: ")
    assert Path(cron("rm", "digest").out.split()[-1]).exists()
    assert not path.exists()


def test_untrusted_folder_is_named_with_its_remedy(cron, home):
    (home.project / "nested/.git").mkdir(parents=True)
    (home.project / "plain").mkdir()
    for name in "nested", "plain":
        cron.job(name, "go", type="claude", workdir=f"~/project/{name}")
    checked = cron("validate")
    assert checked.status == 0
    daemon = cron.daemon()
    daemon.expect(lambda: "does not trust" in daemon.err)
    for text in checked.err, cron("status").out, daemon.stop().err:
        (warning,) = [line for line in text.splitlines() if "does not trust" in line]
        assert "nested" in warning
        assert warning.endswith("run `claude` there once and trust it")


def test_local_zone_given_as_a_posix_rule(cron, home):
    home.env["TZ"] = "CET-1CEST,M3.5.0,M10.5.0/3"
    cron.job("j", "true", schedule="@daily")
    assert (
        cron("next", "j", "-n1", "--from", "2027-07-01", "--json").out
        == '["2027-07-02T00:00:00+02:00"]\n'
    )


def test_ccrons_last_run_shows_until_we_have_one(cron, home):
    cron.job("j", "true")
    state = {"started_at": "2026-12-01T06:20:00.5+01:00", "duration_ms": 4000, "exit_code": 0}
    home.write(".claude/cron/state/j.json", json.dumps(state | {"summary": "row 4 covered"}))
    assert "row 4 covered" in cron("status").out


def test_schema_and_reference_page_follow_the_declaration(cron):
    schema = json.loads(cron("schema").out)
    jsonschema.validate({"every": "5m", "allowed_tools": ["Read"], "enabled": False}, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"mode": "again"}, schema)
    page = Path(__file__).parents[2] / "docs" / "fields.md"
    assert page.read_text() == cron("schema", "--markdown").out


def test_next_times_respect_the_window(cron):
    cron.job("j", "true", schedule="0 */6 * * *", window="22:00-06:30", timezone="UTC")
    times = json.loads(cron("next", "j", "-n3", "--from", "2027-07-01 01:00", "--json").out)
    assert [time[8:16] for time in times] == ["01T06:00", "02T00:00", "02T06:00"]


def test_output_is_utf8_in_any_locale(cron, home):
    home.env["PYTHONIOENCODING"] = "latin-1"
    cron.job("greet", "echo 日本")
    cron.execute("greet")
    assert "日本" in cron("history").out


def test_a_jobs_own_variable_wins(cron):
    cron.job("j", "echo $TASK_ID", env={"TASK_ID": "PROJ-7"})
    assert cron.execute("j")["answer"] == "PROJ-7"
    assert json.loads(cron("exec", "j", "--dry-run", "--json").out)["prompt"] == "echo $TASK_ID"


def test_validate_warns_of_a_job_that_will_never_run(cron):
    cron.job("past", "true", at="2020-01-01")
    cron.job("shut", "true", schedule="0 12 * * *", window="22:00-06:00")
    assert cron("validate").err.count("no time is still to come") == 2
