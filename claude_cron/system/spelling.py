"""How the file system spells a path, and which other spellings it takes for it.

That differs from disk to disk, and on Linux from folder to folder. So each answer comes from
looking a name up under another spelling. Nothing is written.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from os.path import lexists
from unicodedata import normalize

from claude_cron.model.folding import LOOSEST, Folding


def folding_at(path: str) -> Folding:
    """What is overlooked in the path's last name that exists and can be spelled otherwise."""
    return Folding(case=_folds(path, _other_case), form=_folds(path, _other_form))


def real_path(path: str) -> str:
    return as_stored(os.path.realpath(path))


def as_stored(path: str) -> str:
    """The path with each name as its folder lists it. Links stay as they are."""
    folder, *names = path.split("/")
    for name in names:
        folder += f"/{_stored_name(f'{folder}/', name)}"
    return folder


def spellings(path: str) -> set[str]:
    """The path as given and as stored, and in both Unicode forms where those name the same file."""
    found = {path, as_stored(path)}
    if folding_at(path).form:
        found |= {normalize(form, each) for each in found for form in ("NFC", "NFD")}
    return found


def _stored_name(folder: str, name: str) -> str:
    others = {_other_case(name), _other_form(name)} - {name}
    if any(lexists(folder + other) for other in others) and lexists(folder + name):
        with suppress(OSError):
            if name not in (listed := os.listdir(folder)):
                key = LOOSEST.key(name)
                return next((each for each in listed if LOOSEST.key(each) == key), name)
    return name


def _folds(path: str, respell: Callable[[str], str]) -> bool:
    folder, name = os.path.split(path)
    while name:
        other = respell(name)
        if other != name and lexists(os.path.join(folder, name)):
            return _is_alias(folder, name, other)
        folder, name = os.path.split(folder)
    return False


def _is_alias(folder: str, name: str, other: str) -> bool:
    """Whether `other` finds the entry `name`, and is not a second entry beside it."""
    with suppress(OSError):
        ours, theirs = (os.lstat(os.path.join(folder, each)) for each in (name, other))
        # Some FUSE file systems give each spelling an inode number of its own.
        return os.path.samestat(ours, theirs) or not {name, other} <= set(os.listdir(folder))
    return False


def _other_case(name: str) -> str:
    """A letter such as ß, which has two for its capital, is folded by few file systems."""
    return "".join(other if len(other := each.swapcase()) == 1 else each for each in name)


def _other_form(name: str) -> str:
    composed = normalize("NFC", name)
    return normalize("NFD", name) if name == composed else composed
