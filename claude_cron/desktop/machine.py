"""What tells this machine from the others that share a queue.

A host name is no identity: a Mac takes one from each network that it joins. So our requests and
records carry an id. Those that have only a name are matched against each name that we have had.
"""

import hashlib
import os
import platform
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from claude_cron.desktop.files import Json, replace
from claude_cron.system.operating_system import SYSTEM


class Machine(NamedTuple):
    id: str  # empty if its name is all that there is
    names: tuple[str, ...]  # the first that we have seen comes first

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def address(self) -> Json:
        """The keys that name it in a request or a record."""
        return {"host": self.name} | ({"machine": self.id} if self.id else {})

    def answers_to(self, host: str, machine_id: str) -> bool:
        if machine_id and self.id:
            return machine_id == self.id
        return not host or host.lower() in map(str.lower, self.names)


def this_machine() -> Machine:
    if chosen := os.environ.get("COMPUTERNAME", "").strip():
        return Machine("", (chosen,))
    name = platform.node().partition(".")[0]
    if system_id := SYSTEM.machine_id():
        return _with_earlier_names(system_id, name, SYSTEM.cache_folder(os.environ))
    return Machine("", (name,))


@cache
def _with_earlier_names(system_id: bytes, name: str, cache_folder: Path) -> Machine:
    # The system's own id is not to be published, and the queue may be synced.
    machine_id = hashlib.sha256(b"claude-cron " + system_id).hexdigest()[:16]
    path, names = cache_folder / "claude-cron" / f"host-names-{machine_id}", []
    with suppress(OSError, ValueError):
        names = path.read_text("utf-8").splitlines()
    if name not in names:
        names.append(name)
        with suppress(OSError, ValueError):
            replace(path, "".join(f"{each}\n" for each in names).encode())
    return Machine(machine_id, tuple(names))
