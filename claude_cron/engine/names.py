"""Finds what a name stands for. Where it fits several loops, the current folder's comes first."""

import os
from contextlib import suppress
from typing import TYPE_CHECKING

from claude_cron.model.errors import UserError
from claude_cron.model.loop import LoopRecord, nearest_folder
from claude_cron.store.database import STORAGE_ERRORS
from claude_cron.store.history import RunFilter
from claude_cron.store.store import Store

if TYPE_CHECKING:  # reading job files is slow to import, and `history` seldom needs it
    from claude_cron.store.job_files import JobFile


def find_running(store: Store, name: str) -> JobFile | LoopRecord:
    """A job file or a live loop. The file wins, unless the loop's folder is nearer."""
    from claude_cron.store.job_files import JobFiles

    loops = []
    with suppress(*STORAGE_ERRORS):  # a job file can be paused and run without the history
        loops = _named(store.loops.running(), name)
    try:
        file = JobFiles(store.base).get(name)
    except UserError:
        if loops:
            return _only(loops, name)
        if _named(store.loops.all(), name):
            raise UserError(f"the loop {name} has ended; `claude-cron report` says why") from None
        raise
    is_loop_nearer = _nearest_loop_folder([loop.workdir for loop in loops], file)
    return _only(loops, name) if is_loop_nearer else file


def find_loop(store: Store, name: str) -> LoopRecord:
    """A loop that repeats, whether it is live or has ended."""
    loops = [loop for loop in store.loops.all() if loop.interval is not None]
    if named := _named(loops, name):
        return _only(named, name)
    known = ", ".join(sorted({loop.name for loop in loops})[:20])
    raise UserError(f"there is no loop {name}" + (f"; these are known: {known}" if known else ""))


def runs_named(store: Store, name: str | None) -> RunFilter:
    """The runs that `--job NAME` means."""
    if not name:
        return RunFilter()
    if not (folders := store.history.loop_folders(name)):
        return RunFilter(name)
    return RunFilter(name, _nearest_loop_folder(folders, _job_file(store, name)))


def _job_file(store: Store, name: str) -> JobFile | None:
    from claude_cron.store.job_files import JobFiles

    return JobFiles(store.base).read(name)


def _nearest_loop_folder(folders: list[str], file: JobFile | None) -> str | None:
    """The nearest of these folders, unless that of the job file is as near."""
    own = [file.job.workdir] if file and file.job else []
    nearest = nearest_folder([*own, *folders], os.curdir)
    return None if nearest in own else nearest


def _named(loops: list[LoopRecord], name: str) -> list[LoopRecord]:
    by_name = [loop for loop in loops if loop.name == name]
    return by_name or [loop for loop in loops if name == str(loop.pid)]


def _only(loops: list[LoopRecord], name: str) -> LoopRecord:
    if nearest := nearest_folder([loop.workdir for loop in loops], os.curdir):
        loops = [loop for loop in loops if loop.workdir == nearest]
    loops = [loop for loop in loops if not loop.is_over] or loops
    loops = [loop for loop in loops if loop.interval is not None] or loops
    if len(loops) > 1:
        choices = ", ".join(f"{loop.pid} (in {loop.workdir})" for loop in loops)
        raise UserError(f"{name} fits several loops; give one's process instead: {choices}")
    return loops[0]
