"""A service as a systemd user unit."""

import getpass
import os
import re
import shlex
from pathlib import Path
from subprocess import CompletedProcess

from claude_cron.system.service import RESTART_DELAY, Service, ask_manager

_UNIT = """\
[Unit]
Description=claude-cron: Claude Code on a schedule
# However often it has failed, it is started again.
StartLimitIntervalSec=0

[Service]
ExecStart={command}
ExecReload=/bin/kill -HUP $MAINPID
{environment}
Restart=on-failure
RestartSec={restart_delay}
WatchdogSec=300
NotifyAccess=main
# The usual signal would leave a core dump, which can hold secrets.
WatchdogSignal=SIGKILL
# The daemon ends its runs itself, and leaves what `keep_processes` keeps.
KillMode=process

[Install]
WantedBy=default.target
"""
_WSL_ADVICE = (
    "WSL stops it soon after the last terminal closes. Keep one open, or set "
    r"instanceIdleTimeout=-1 under [general] in %UserProfile%\.wslconfig and restart WSL."
)


class Systemd(Service):
    @property
    def path(self) -> Path:
        config = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser()
        return config / "systemd" / "user" / f"{self.name}.service"

    def text(self) -> str:
        command = " ".join(_quote(word).replace("$", "$$") for word in self.command)
        environment = "\n".join(f"Environment={_quote(f'{k}={v}')}" for k, v in self.env.items())
        return _UNIT.format(command=command, environment=environment, restart_delay=RESTART_DELAY)

    def installed_env(self) -> dict[str, str]:
        lines = re.findall(r"(?m)^Environment=(.*)", self.path.read_text().replace("%%", "%"))
        return dict(word.partition("=")[::2] for line in lines for word in shlex.split(line))

    def start(self) -> None:
        for action in ["daemon-reload"], ["enable", self.name], ["restart", self.name]:
            self._require(_systemctl(*action))

    def stop(self) -> None:
        _systemctl("disable", "--now", self.name)

    def is_active(self) -> bool:
        return _systemctl("is-active", self.name).returncode == 0

    def advice(self) -> str | None:
        user, sentences = getpass.getuser(), []
        # The kernel's name would also be WSL's in a container on Docker Desktop.
        if "WSL_DISTRO_NAME" in os.environ or os.path.isdir("/run/WSL"):
            sentences.append(_WSL_ADVICE)
        if not Path("/var/lib/systemd/linger", user).exists():
            remedy = f"loginctl enable-linger {user}"
            sentences.append(f"It stops when you log out, unless you run: {remedy}")
        return " ".join(sentences) or None


def _systemctl(*arguments: str) -> CompletedProcess[str]:
    return ask_manager("systemctl", "--user", *arguments)


def _quote(word: str) -> str:
    for character, escaped in ("\\", "\\\\"), ('"', '\\"'), ("%", "%%"), ("\n", "\\n"):
        word = word.replace(character, escaped)
    return f'"{word}"'
