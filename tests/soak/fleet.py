"""What runs during a soak: the daemon with its jobs, and a loop in each mode."""

import json
import os
import shlex
import sys
from contextlib import closing, suppress

import psutil

from claude_cron.store.store import Store
from tests.rig import ledger
from tests.soak.model import GUARDED, PROMPT, UNFINISHED, Exchange, badge

LOOPS = "restart", "clear", "compact"
CLAUDE_JOBS = {"fresh": {}, "printed": {"driver": "print"}, "resident": {"mode": "compact"}}
JOBS = (*CLAUDE_JOBS, "script")
CLAUDES = (*CLAUDE_JOBS, *LOOPS)
EVERYTHING = (*JOBS, *LOOPS)

# It keeps a log of its own, as the stand-in does, and leaves a process behind.
SCRIPT = f"""#!{sys.executable}
import subprocess, time
subprocess.Popen(["sleep", "9999"], start_new_session=True)
with open("script.log", "a") as log:
    print(now := time.time(), file=log)
print(now)"""
HOOKS = {
    "PostToolUse": f"""! grep -q 'echo {GUARDED}' || echo '{{"continue": false}}'""",
    "Stop": f"""! grep -q '"last_assistant_message":"{UNFINISHED}' || {{ echo no >&2; exit 2; }}""",
}


class Fleet:
    def __init__(self, user, interval):
        self.user, self.interval = user, interval
        self.base = user.home.config / "cron"
        self.server_fault = user.home.project / "server-fault"
        self.daemon, self.loops, self.files = None, {}, {}

    def start(self):
        user, interval = self.user, self.interval
        user.home.use_subscription()
        hooks = {e: [{"hooks": [{"type": "command", "command": c}]}] for e, c in HOOKS.items()}
        user.home.write_settings(autoContinueAtUsageLimit=False, hooks=hooks)  # that takes minutes
        user.home.env |= {"CLAUDE_CODE_MAX_RETRIES": "1", "CLAUDE_CODE_STOP_HOOK_BLOCK_CAP": "2"}
        shared = {"schedule": f"*/{interval} * * * * *", "max_failures": 0}
        self.files["script"] = user.job("script", SCRIPT, **shared)
        shared |= {"type": "claude", "allowed_tools": ["Read"], "stall_timeout": f"{interval}s"}
        for name, fields in CLAUDE_JOBS.items():
            fields = shared | fields | {"claude_args": [badge(name)]}
            if name == "fresh":
                fields["allowed_tools"] = ["Read", "mcp__ledger"]
                fields["claude_args"].append(f"--mcp-config={self._server_config()}")
            self.files[name] = user.job(name, PROMPT, **fields)
        self.daemon = user.daemon()
        flags = "--max-failures", 0, "--allowed-tools", "Read", "--stall-timeout", interval
        for mode in LOOPS:
            self.loops[mode] = user.loop(
                mode, interval, PROMPT, "--name", mode, *flags, "--", badge(mode)
            )

    def _server_config(self):
        """Claude Code tries a server twice, so a fault has to last for two starts."""
        entry, fault = ledger.server(), self.server_fault.name
        start = shlex.join([entry["command"], *entry["args"]])
        script = f"mv {fault} again || rm again || exec {start}"
        return json.dumps({"mcpServers": {"ledger": {"command": "sh", "args": ["-c", script]}}})

    @property
    def commands(self):
        return {"daemon": self.daemon, **self.loops}

    def signal_claude(self, job, signal):
        """Returns whether the job had one."""
        for process in self.user.processes():
            with suppress(psutil.Error):
                is_claude = os.path.basename(process.exe()) == "claude"
                if is_claude and badge(job) in process.cmdline():
                    process.send_signal(signal)
                    return True
        return False

    def stored(self):
        """Every record, the queued ones too, and how far each job has got."""
        with closing((store := Store(self.base)).db):
            return list(store.history.select("ORDER BY id")), store.states.all()

    def script_log(self):
        path = self.user.home.project / "script.log"
        lines = path.read_text().split() if path.exists() else []
        return [Exchange("script", float(line), 1, line) for line in lines]
