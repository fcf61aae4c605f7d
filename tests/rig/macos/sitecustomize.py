"""Each Python in a HOME that acts as macOS gets our code for that system, and its psutil."""

import os
from contextlib import suppress

from claude_cron.system import operating_system

operating_system.SYSTEM = operating_system.MacOS()

SYSTEM_FOLDERS = "/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/"
NOT_APPLES = "tmux", "python"


def imitate_macos(implementation):
    """The system's programs show no environment, and asking about our parent raises."""
    environ = implementation.environ

    def hidden_environ(self):
        program = self.exe()
        is_apples = not os.path.basename(program).startswith(NOT_APPLES)
        return {} if is_apples and program.startswith(SYSTEM_FOLDERS) else environ(self)

    def failing(method):
        def ask(self):
            if self.pid == os.getppid():
                raise SystemError("returned a result with an exception set")
            return method(self)

        return ask

    implementation.environ = failing(hidden_environ)
    implementation.cmdline = failing(implementation.cmdline)
    implementation.name = failing(implementation.name)  # a long one is completed from `cmdline`


with suppress(SystemError):  # one test breaks psutil altogether
    import psutil

    imitate_macos(psutil._psplatform.Process)
