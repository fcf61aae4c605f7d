"""Files and folders that only the user can read, and writes that never leave half a file."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path


def private_folder(path: Path) -> Path:
    if not path.parent.exists():
        private_folder(path.parent)
    path.mkdir(mode=0o700, exist_ok=True)
    return path


def open_private(path: Path, flags: int = os.O_RDWR) -> int:
    private_folder(path.parent)
    return os.open(path, flags | os.O_CREAT, 0o600)


def write_atomically(path: Path, content: bytes, mode: int = 0o600, replace: bool = True) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with open(open_private(draft, os.O_WRONLY | os.O_TRUNC), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.chmod(mode)
        (os.replace if replace else os.link)(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def move_into(private: Path, folder: Path, path: str) -> None:
    """Move a file or a folder to the same path under the private one, beside any that is there."""
    source, target = folder / path, private_folder(private) / path
    while os.path.lexists(target):
        target = target.with_name(f"{target.name}~")
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, target)
    with suppress(OSError):
        for parent in Path(path).parents[:-1]:  # those that this has emptied
            (folder / parent).rmdir()


def delete_tree(folder: Path) -> None:
    """Some tools, such as Go's, leave folders that are read-only."""
    for parent, names, _ in os.walk(folder):
        for name in names:
            path = os.path.join(parent, name)
            if not (os.path.islink(path) or os.access(path, os.R_OK | os.W_OK | os.X_OK)):
                os.chmod(path, 0o700)
    if folder.exists():
        shutil.rmtree(folder)


def replace_content(path: Path, content: bytes) -> None:
    """For a file of the user's, which keeps its permissions and any link to it."""
    path = path.resolve()
    write_atomically(path, content, stat.S_IMODE(path.stat().st_mode))
