"""A throwaway HOME and an environment built from nothing, for the project's own Claude Code."""

import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest

_BUNDLED = distribution("claude-agent-sdk").locate_file("claude_agent_sdk/_bundled/claude")
CLAUDE = Path(os.environ.get("TESTED_CLAUDE") or _BUNDLED)  # scripts/test --claude sets this
CLAUDE_CRON = Path(sys.executable).with_name("claude-cron")
DUMMY_KEY = "dummy-key-for-the-stand-in-api-only"


class Home:
    def __init__(self, path, api, claude=CLAUDE):
        self.path = Path(path).resolve()
        self.project = self.path / "project"
        self.config = self.path / ".claude"
        self.bin = self.path / "bin"
        for folder in self.project, self.config, self.bin, self.path / "tmp":
            folder.mkdir(parents=True)
        (self.bin / "claude").symlink_to(claude)
        # No test may reach the machine's own power management. Without HOME, these are not
        # counted among a test's processes.
        for program in "caffeinate", "systemd-inhibit":
            self.write(f"bin/{program}", "#!/bin/sh\nexec env -i /bin/cat\n", 0o755)
        self.env = {
            "HOME": str(self.path),
            "PATH": f"{self.bin}:/usr/bin:/bin",
            "TMPDIR": str(self.path / "tmp"),
            "TERM": "xterm-256color",
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
            "ANTHROPIC_BASE_URL": api.url,
            "ANTHROPIC_API_KEY": DUMMY_KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_AUTO_MODE_SERVER": "0",  # so that the stand-in plays the classifier
            "DISABLE_AUTOUPDATER": "1",
            "HTTPS_PROXY": api.url,
            "NO_PROXY": "127.0.0.1",
        }
        self.launcher = []  # what claude-cron is started through
        self.write_state()

    def write_state(self, **changes):
        state = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [DUMMY_KEY[-20:]]},
            "projects": {str(self.project): {"hasTrustDialogAccepted": True}},
        }
        self.write(".claude.json", json.dumps(state | changes))

    def write_settings(self, **settings):
        return self.write(".claude/settings.json", json.dumps(settings))

    def write(self, name, text, mode=0o644):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        return path

    def shell(self, script):
        subprocess.run(script, shell=True, cwd=self.project, env=self.env, check=True)

    def make_repository(self):
        """The project becomes one, with what is in it as its first commit."""
        self.write(".gitconfig", "[user]\nname = test\nemail = test@example.invalid\n")
        self.shell("git init -q -b main && git add . && git commit -q --allow-empty -m first")

    def manage(self, **settings):
        """Managed settings have a fixed place in /etc, so commands get an /etc of their own."""
        self.write("etc/claude-code/managed-settings.json", json.dumps(settings))
        mount = 'mount -t overlay overlay -o "lowerdir=$HOME/etc:/etc" /etc && exec "$@"'
        self.launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
        works = shutil.which("unshare") and not subprocess.call(
            [*self.launcher, "true"], env=self.env
        )
        if not works:
            pytest.skip("this machine gives a process no /etc of its own")

    def act_as_macos(self):
        """Have claude-cron use its macOS implementation, and meet that system's obstacles."""
        self.env["PYTHONPATH"] = str(Path(__file__).with_name("macos"))
        (self.path / "Library").mkdir()
        (self.path / ".cache").mkdir()
        (self.path / "Library/Caches").symlink_to("../.cache")  # Claude Code is still on Linux

    def use_subscription(self):
        """Usage limits apply only to a plan, which a dummy token in place of the key stands for."""
        self.env["CLAUDE_CODE_OAUTH_TOKEN"] = self.env.pop("ANTHROPIC_API_KEY")
