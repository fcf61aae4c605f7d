"""The daemon as a systemd user unit or a launchd agent."""

import getpass
import os
import plistlib
import re
import shlex
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from zlib import crc32

from claude_cron.claude.program import find_claude
from claude_cron.model.errors import ClaudeNotFoundError, UserError
from claude_cron.store.base import DEFAULT, create_base
from claude_cron.system.files import open_private, write_atomically
from claude_cron.system.operating_system import SYSTEM

_INHERITED_VARIABLES = "PATH", "CLAUDE_CONFIG_DIR", "LANG", "TZ"  # and never a key


class Service(ABC):
    def __init__(self, base: Path, options: Sequence[str] = ()) -> None:
        is_default = base == Path(DEFAULT).expanduser()
        self.name = "claude-cron" if is_default else f"claude-cron-{crc32(bytes(base)):08x}"
        self.base = base
        self.command = [sys.executable, "-P", "-m", "claude_cron", "start", f"--base-dir={base}"]
        self.command += options
        self.env = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
        folders = [folder for folder in os.get_exec_path() if os.path.isabs(folder)]
        with suppress(ClaudeNotFoundError):  # shell jobs need none
            folders.append(os.path.dirname(find_claude("claude", os.environ)))
        self.env["PATH"] = os.pathsep.join(dict.fromkeys(folders))

    @staticmethod
    def for_this_machine(base: Path, options: Sequence[str] = ()) -> Service:
        return (Launchd if SYSTEM.service_manager == "launchd" else Systemd)(base, options)

    @property
    @abstractmethod
    def path(self) -> Path: ...

    @abstractmethod
    def text(self) -> str: ...

    @abstractmethod
    def installed_env(self) -> dict[str, str]:
        """The variables that its file sets."""

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def stop(self) -> None: ...

    @abstractmethod
    def is_active(self) -> bool: ...

    def advice(self) -> str | None:
        return None

    def install(self) -> None:
        create_base(self.base)
        write_atomically(self.path, self.text().encode(), 0o644)
        self.start()

    def uninstall(self) -> None:
        self.stop()
        self.path.unlink()


class Systemd(Service):
    @property
    def path(self) -> Path:
        config = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser()
        return config / "systemd" / "user" / f"{self.name}.service"

    def text(self) -> str:
        command = " ".join(_quote(word).replace("$", "$$") for word in self.command)
        settings = "".join(f"Environment={_quote(f'{k}={v}')}\n" for k, v in self.env.items())
        return (
            "[Unit]\nDescription=claude-cron: Claude Code on a schedule\n\n"
            f"[Service]\nExecStart={command}\nExecReload=/bin/kill -HUP $MAINPID\n{settings}"
            "Restart=on-failure\nRestartSec=10\n"
            "# The daemon ends its runs itself, and leaves what `keep_processes` keeps.\n"
            "KillMode=process\n\n[Install]\nWantedBy=default.target\n"
        )

    def installed_env(self) -> dict[str, str]:
        lines = re.findall(r"(?m)^Environment=(.*)", self.path.read_text().replace("%%", "%"))
        return dict(word.partition("=")[::2] for line in lines for word in shlex.split(line))

    def start(self) -> None:
        for action in ["daemon-reload"], ["enable", self.name], ["restart", self.name]:
            _run_or_raise("systemctl", "--user", *action, wrote=self.path)

    def stop(self) -> None:
        _run("systemctl", "--user", "disable", "--now", self.name)

    def is_active(self) -> bool:
        return _run("systemctl", "--user", "is-active", self.name).returncode == 0

    def advice(self) -> str | None:
        user = getpass.getuser()
        if Path("/var/lib/systemd/linger", user).exists():
            return None
        return f"It stops when you log out, unless you run: loginctl enable-linger {user}"


class Launchd(Service):
    @property
    def _domain(self) -> str:
        return f"gui/{os.getuid()}"

    @property
    def path(self) -> Path:
        return Path.home() / "Library" / "LaunchAgents" / f"{self.name}.plist"

    def text(self) -> str:
        agent = {
            "Label": self.name,
            "ProgramArguments": self.command,
            "EnvironmentVariables": self.env,
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "StandardErrorPath": str(self.base / "daemon.log"),
        }
        return plistlib.dumps(agent).decode()

    def installed_env(self) -> dict[str, str]:
        return dict(plistlib.loads(self.path.read_bytes()).get("EnvironmentVariables", {}))

    def start(self) -> None:
        os.close(open_private(self.base / "daemon.log"))  # or launchd would make it public
        self.stop()
        _run_or_raise("launchctl", "bootstrap", self._domain, str(self.path), wrote=self.path)

    def stop(self) -> None:
        _run("launchctl", "bootout", f"{self._domain}/{self.name}")

    def is_active(self) -> bool:
        return "state = running" in _run("launchctl", "print", f"{self._domain}/{self.name}").stdout


def _quote(word: str) -> str:
    for character, escaped in ("\\", "\\\\"), ('"', '\\"'), ("%", "%%"), ("\n", "\\n"):
        word = word.replace(character, escaped)
    return f'"{word}"'


def _run(*command: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(command, capture_output=True, text=True, check=False)
    except FileNotFoundError:
        return subprocess.CompletedProcess(command, 127, "", f"there is no {command[0]} here")


def _run_or_raise(*command: str, wrote: Path) -> None:
    if (done := _run(*command)).returncode:
        problem = f"wrote {wrote}, but `{' '.join(command)}` failed ({done.stderr.strip()})"
        raise UserError(f"{problem}; run `claude-cron start` some other way, such as in tmux")
