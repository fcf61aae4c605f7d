"""The differences between two names that a file system may overlook."""

from typing import NamedTuple
from unicodedata import normalize


class Folding(NamedTuple):
    case: bool = False
    form: bool = False  # Unicode's: é is one character, or an e and an accent

    def composed(self, name: str) -> str:
        return normalize("NFC", name) if self.form else name

    def key(self, name: str) -> str:
        """Equal for the names that are taken as one."""
        return self.composed(name.casefold() if self.case else name)


EXACT, LOOSEST = Folding(), Folding(case=True, form=True)
