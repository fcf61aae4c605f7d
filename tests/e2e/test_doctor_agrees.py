"""`doctor` finds a fault in exactly those folders where the real run does not get through."""

import json

import pytest

from tests.rig import ledger
from tests.rig.api import call

ALLOW = {"permissions": {"allow": ["Bash(ls *)"]}}
SERVERS = {"mcpServers": {"ledger": ledger.server()}}
NEEDS_LEDGER = {"allowed_tools": ["mcp__ledger__*"]}
NEEDS_TOUCH = {"allowed_tools": ["Bash(touch made)"]}
REPOSITORY = "git init -q && git commit -q --allow-empty -m first"
LINKED = f"{REPOSITORY} && git worktree add -q ../linked"

# Each has `works`, and whichever of the other keys it needs. The project is trusted.
FOLDERS = {
    "trusted": {"works": True},
    "untrusted": {"works": False, "workdir": "other"},
    "subfolder": {"works": True, "workdir": "project/sub"},
    "nested repository": {"works": False, "workdir": "project/sub", "shell": "git init -q sub"},
    "submodule": {
        "works": False,
        "workdir": "project/sub",
        "shell": "git init -q --separate-git-dir ../git sub",
    },
    "linked worktree": {"works": True, "workdir": "linked", "shell": LINKED},
    "linked worktree of an untrusted checkout": {
        "works": False,
        "workdir": "linked",
        "shell": LINKED,
        "trusted": "",
    },
    "subfolder with allow rules": {
        "works": False,
        "workdir": "project/sub",
        "files": {"project/sub/.claude/settings.json": ALLOW},
    },
    "subfolder with allow rules, in a repository": {
        "works": True,
        "workdir": "project/sub",
        "files": {"project/sub/.claude/settings.json": ALLOW},
        "shell": REPOSITORY,
    },
    "subfolder with local allow rules": {
        "works": True,
        "workdir": "project/sub",
        "files": {"project/sub/.claude/settings.local.json": ALLOW},
    },
    "subfolder with more directories": {
        "works": False,
        "workdir": "project/sub",
        "files": {
            "project/sub/.claude/settings.json": {"permissions": {"additionalDirectories": ["/"]}}
        },
    },
    "unapproved .mcp.json": {"works": False, "files": {"project/.mcp.json": SERVERS}},
    "unapproved .mcp.json further up": {"works": False, "files": {".mcp.json": SERVERS}},
    "approved .mcp.json": {
        "works": True,
        "job": NEEDS_LEDGER,
        "files": {
            "project/.mcp.json": SERVERS,
            "project/.claude/settings.local.json": {"enabledMcpjsonServers": ["ledger"]},
        },
    },
    "rejected .mcp.json": {
        "works": True,
        "job": NEEDS_LEDGER,
        "files": {
            "project/.mcp.json": SERVERS,
            "project/.claude/settings.local.json": {"disabledMcpjsonServers": ["ledger"]},
        },
    },
    "needed server works": {
        "works": True,
        "job": NEEDS_LEDGER,
        "servers": {"ledger": ledger.server()},
    },
    "needed server is broken": {
        "works": False,
        "job": NEEDS_LEDGER,
        "servers": {"ledger": ledger.BROKEN},
    },
    "needed server is missing": {"works": True, "job": NEEDS_LEDGER},
    "other server is broken": {"works": True, "servers": {"other": ledger.BROKEN}},
    "hooks are off": {"works": True, "files": {".claude/settings.json": {"disableAllHooks": True}}},
    "only managed hooks": {"works": True, "managed": {"allowManagedHooksOnly": True}},
    "only managed rules": {
        "works": False,
        "job": NEEDS_TOUCH,
        "managed": {"allowManagedPermissionRulesOnly": True},
    },
    "managed deny rule": {
        "works": False,
        "job": NEEDS_TOUCH,
        "managed": {"permissions": {"deny": ["Bash"]}},
    },
    "no sideloading": {"works": False, "managed": {"disableSideloadFlags": True}},
    "managed MCP servers": {
        "works": False,
        "managed": {"model": "opus"},
        "files": {"etc/claude-code/managed-mcp.json": SERVERS},
    },
    "filtered MCP servers": {"works": True, "managed": {"allowedMcpServers": []}},
    "flag for print": {"works": False, "job": {"claude_args": ["--max-turns=2"]}},
    "flag for print, with print": {
        "works": True,
        "job": {"claude_args": ["--max-turns=2"], "driver": "print"},
    },
}


@pytest.mark.since("2.1.358")
@pytest.mark.parametrize("folder", FOLDERS.values(), ids=FOLDERS)
def test_doctor_and_the_run_agree(cron, home, api, folder):
    home.write(".gitconfig", "[user]\nname = test\nemail = test@example.invalid\n")
    home.shell(folder.get("shell", ""))
    (workdir := home.path / folder.get("workdir", "project")).mkdir(exist_ok=True)
    for name, content in folder.get("files", {}).items():
        home.write(name, json.dumps(content))
    trusted = {str(home.path / folder.get("trusted", "project")): {"hasTrustDialogAccepted": True}}
    home.write_state(projects=trusted, mcpServers=folder.get("servers", {}))
    if "managed" in folder:
        home.manage(**folder["managed"])
    fields = folder.get("job", {})
    cron.job("a", "go", type="claude", workdir=str(workdir), enabled=False, **fields)
    api.replies = [call("Bash", command="touch made")] if fields is NEEDS_TOUCH else []

    doctor, run = cron("doctor", "a"), cron("exec", "a")
    assert (doctor.status == 0, run.status == 0) == (folder["works"],) * 2, doctor.out
    assert "driver: print" not in doctor.out or "claude_args" in fields
