"""`doctor`, against the real Claude Code."""

import json

import pytest

from tests.rig.home import CLAUDE


def findings(cron, *args, level="failed"):
    done = cron("doctor", "--json", *args)
    result = json.loads(done.out)
    assert done.status == (not result["ok"])
    return [
        (each["check"], each["jobs"], each["text"])
        for each in result["checks"]
        if each["level"] == level
    ]


def assert_failures(cron, *expected):
    found = findings(cron)
    assert [each[:2] for each in found] == [each[:2] for each in expected]
    for (*_, text), (*_, fix) in zip(found, expected, strict=True):
        assert fix in text


NO_DAEMON = "daemon", [], "claude-cron start"


def test_all_is_well_and_no_model_is_called(cron, api, home, release):
    home.use_subscription()
    home.write(".claude/cron/.env", "TOKEN=hush-hush\n", 0o600)
    for name in "a", "b":
        cron.job(name, "go", type="claude", secrets="TOKEN", notify={"file": "told"})
    cron.daemon()
    done = cron("doctor")
    assert done.status == 0
    for part in f"Claude Code {release}", "your plan pays [a, b]", "trusted", "well-formed":
        assert part in done.out
    assert "hush" not in done.out
    assert not api.requests


def test_without_jobs_it_checks_a_loop_and_names_the_payer(cron, home):
    home.write_state(projects={})
    assert cron("doctor").status == 0
    folder, payer = findings(cron, level="warning")
    assert "does not trust" in folder[2]
    assert "ANTHROPIC_API_KEY pays" in payer[2]


def test_each_job_gets_its_fix(cron, home):
    off = home.write("project/off/.claude/settings.json", '{"disableAllHooks": true}').parents[1]
    hollow = home.write("hollow", "#!/bin/sh\nexit 3\n", 0o755)
    cron.job("a", "go", every="soon")
    cron.job("b", "go", secrets="TOKEN")
    cron.job("c", "go", workdir="/no/such")
    cron.job("d", "go", type="claude", claude="clod")
    cron.job("e", "go", type="claude", claude=str(hollow))
    cron.job("f", "go", type="claude", workdir=str(home.bin))
    cron.job("g", "go", type="claude", workdir=str(off))
    cron.job("h", "go", type="claude", workdir=str(home.bin), driver="print")
    cron.job("i", "go", secrets="LATER", enabled=False)
    cron.job("j", "go", notify="pigeon://loft")
    assert_failures(
        cron,
        ("file", ["a"], "write it like 30s"),
        ("secrets", ["b"], "has to hold TOKEN"),
        ("folder", ["c"], "create it"),
        ("claude", ["d"], "install Claude Code"),
        ("claude", ["e"], "exit status 3"),
        ("folder", ["f"], "run `claude` there"),
        ("targets", ["j"], "Apprise does not understand"),
        NO_DAEMON,
    )
    assert ("hooks", ["g"]) in [each[:2] for each in findings(cron, level="warning")]
    assert [each[:2] for each in findings(cron, "i")] == [("secrets", ["i"])]
    assert "there is no job z" in cron("doctor", "z").err


def test_signed_out(cron, home):
    del home.env["ANTHROPIC_API_KEY"]
    assert_failures(cron, ("sign-in", [], "claude auth login"))


@pytest.mark.parametrize(
    ("state", "fix"),
    [({"customApiKeyResponses": {}}, "approve it"), ({"hasCompletedOnboarding": 0}, "onboarding")],
)
def test_question_that_would_block_every_run(cron, home, state, fix):
    home.write_state(**state)
    assert_failures(cron, ("set-up", [], fix))


def test_service_has_its_own_path_and_no_key(cron, home):
    for manager in "systemctl", "launchctl":
        home.write(f"bin/{manager}", "#!/bin/sh\n", 0o755)
    (odd := home.path / 'odd "50%"').mkdir()
    (odd / "mine").symlink_to(CLAUDE)
    cron.job("a", "go", type="claude", claude="mine")
    cron("service", "install")
    home.env["PATH"] += f":{odd}"
    assert_failures(cron, ("service", ["a"], "service install` again"), NO_DAEMON)
    cron("service", "install")
    assert_failures(cron, ("service", ["a"], "not signed in"), NO_DAEMON)
