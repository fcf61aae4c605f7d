import pytest

from claude_cron.claude.permission_rules import covers, narrowest, writes_protected_path
from claude_cron.claude.tools import does_more_than_read


@pytest.mark.parametrize(
    ("command", "rules"),
    [
        ("git push --force", ["Bash(git push --force)"]),
        ("make && echo 'a; b' >> log 2>&1", ["Bash(make)", "Bash(echo 'a; b')", "Edit(./log)"]),
        ("make 2>/dev/null | tee /tmp/x", ["Bash(make)", "Bash(tee /tmp/x)"]),
        ("rm *", []),
        ("rm -rf $DIR", []),
    ],
)
def test_narrowest_rules_for_a_command(command, rules):
    assert narrowest("Bash", {"command": command}, "/srv") == rules


@pytest.mark.parametrize(
    ("rule", "tool", "given", "is_covered"),
    [
        ("Bash(git push:*)", "Bash", {"command": "make && git push origin"}, True),
        ("Bash(git push *)", "Bash", {"command": "git pull"}, False),
        ("Edit(*.lock)", "Write", {"file_path": "/srv/a/b.lock"}, True),
        ("Edit(./src/**)", "Edit", {"file_path": "/srv/docs/a"}, False),
        ("Read(//etc/**)", "Grep", {"path": "/etc/ssh"}, True),
        ("mcp__ledger", "mcp__ledger__total", {}, True),
        ("WebFetch(domain:a.test)", "WebFetch", {"url": "https://a.test/b"}, True),
    ],
)
def test_whether_a_rule_covers_a_call(rule, tool, given, is_covered):
    assert covers(rule, tool, given, "/srv") == is_covered


def test_protected_paths():
    assert writes_protected_path("Bash", {"command": "touch .git/x"})
    assert not writes_protected_path("Bash", {"command": "python .claude/tool.py"})
    assert not writes_protected_path("Write", {"file_path": "/srv/.claude/worktrees/w/.gitignore"})


@pytest.mark.parametrize(
    ("tool", "command", "does_more"),
    [
        ("Bash", "git status && cat a | grep b", False),
        ("Bash", "echo a > b", True),
        ("Bash", "sed -i s/a/b/ c", True),
        ("Bash", "make", True),
        ("mcp__ledger__list_invoices", "", False),
        ("mcp__ledger__add_listing", "", True),
        ("mcp__ccron__run_summary_write", "", False),
        ("TodoWrite", "", False),
    ],
)
def test_what_does_more_than_read(tool, command, does_more):
    assert does_more_than_read(tool, {"command": command}) == does_more
