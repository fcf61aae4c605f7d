"""A wall clock that a test can set, for every Python that starts in a throwaway HOME."""

import time

_CUSTOMIZE = """import pathlib, time
true_time, offset = time.time, pathlib.Path(__file__).with_name("offset")
time.time = lambda: true_time() + float(offset.read_text())
"""
_REBOOT = """
true_monotonic = time.monotonic
time.monotonic = lambda: true_monotonic() - {}
"""


class WallClock:
    def __init__(self, home):
        self._home = home
        home.env["PYTHONPATH"] = str(home.write("clock/sitecustomize.py", _CUSTOMIZE).parent)
        self.set_ahead(0)

    def set_uptime(self, seconds):
        """For the processes that start from now on."""
        reboot = _REBOOT.format(time.monotonic() - seconds)
        self._home.write("clock/sitecustomize.py", _CUSTOMIZE + reboot)

    def set_ahead(self, seconds):
        """Of the true time. A jump ahead is also what sleep looks like from inside."""
        draft = self._home.write("clock/draft", str(seconds))
        draft.replace(draft.with_name("offset"))
