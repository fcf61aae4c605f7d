"""The Python that our own processes run in. Each is in UTF-8 mode, whatever the locale.

PYTHONUTF8 would do that too, but a job's own programs would inherit it.
"""

import sys


def module_command(module: str, *arguments: object) -> list[str]:
    """The command that runs one of our modules, and imports nothing from the working folder."""
    return [sys.executable, "-P", "-X", "utf8", "-m", module, *map(str, arguments)]
