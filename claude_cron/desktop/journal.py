"""The write-ahead journal of a merge, from which the next merge finishes an interrupted one.

The journal lists the steps. The draft is the new registry until it is renamed into place, so a
journal without its draft proves that the steps took effect, whatever has been edited since.
"""

import hashlib
from pathlib import Path

from claude_cron.desktop.files import ListFile, replace
from claude_cron.desktop.machine import this_machine
from claude_cron.desktop.plan import Step, StepVerdict


class MergeJournal:
    """There is one per machine and registry, since the queue's folder may be synced."""

    def __init__(self, folder: Path, registry: Path) -> None:
        self._registry = registry.resolve()
        machine = this_machine()
        # Release 0.1.0 went by the host name, and may have left a merge unfinished.
        owners = [machine.id or machine.name, *machine.names]
        names = [_name_of(owner, self._registry, folder) for owner in owners]
        name = next((each for each in names if (folder / f"{each}.json").exists()), names[0])
        self._file = ListFile(folder / f"{name}.json", "steps")
        self._draft = self._registry.with_name(f"{name}.draft")

    @property
    def is_open(self) -> bool:
        return self._file.path.exists()

    @property
    def took_effect(self) -> bool:
        return not self._draft.exists()

    def steps(self) -> list[Step]:
        entries = self._file.items()
        return [Step(**entry | {"verdict": StepVerdict(entry["verdict"])}) for entry in entries]

    def open(self, steps: list[Step], content: bytes | None) -> None:
        if content is not None:
            replace(self._draft, content, like=self._registry)
        with self._file.editing() as entries:
            entries += map(vars, steps)

    def replace_registry(self) -> None:
        self._draft.replace(self._registry)

    def mark_unconfirmed(self) -> None:
        """The app may yet overwrite the new registry, so recovery has to check its content."""
        self._draft.touch()

    def close(self) -> None:
        self._file.path.unlink()
        self._draft.unlink(missing_ok=True)


def _name_of(owner: str, registry: Path, folder: Path) -> str:
    key = ascii([owner.lower(), str(registry), str(folder.resolve())])
    return f".merge-{hashlib.sha256(key.encode()).hexdigest()[:12]}"
