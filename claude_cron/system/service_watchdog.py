"""Ends a daemon that is stuck, so that its service manager starts another."""

import faulthandler
import os
import socket
from contextlib import suppress

AS_SERVICE = "CLAUDE_CRON_SERVICE"  # tells the daemon that it is restarted if it fails
STUCK_AFTER = 240  # less than the unit's WatchdogSec, as only our own end shows where it hung


class ServiceWatchdog:
    """It does nothing for a daemon that was started by hand, which nothing would restart."""

    def __init__(self, timeout: float = STUCK_AFTER) -> None:
        # These are taken out, or a run's programs would take themselves for the service.
        self.is_service = bool(os.environ.pop(AS_SERVICE, ""))
        self._systemd = os.environ.pop("NOTIFY_SOCKET", "")
        for name in "WATCHDOG_USEC", "WATCHDOG_PID":
            os.environ.pop(name, None)
        self._timeout = timeout

    def feed(self) -> None:
        if self.is_service:  # launchd has no watchdog, and this one works even if Python hangs
            faulthandler.dump_traceback_later(self._timeout, exit=True)
        if self._systemd:
            is_abstract = self._systemd.startswith("@")
            address = f"\0{self._systemd[1:]}" if is_abstract else self._systemd
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
                systemd.setblocking(False)
                systemd.sendto(b"WATCHDOG=1", address)
