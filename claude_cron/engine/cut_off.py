"""Records the runs and loops whose process was killed. Every command that reads them does this."""

import time

from claude_cron.model.loop import LOOP_HAS_ENDED, LoopRecord
from claude_cron.model.outcome import Cause
from claude_cron.model.state import EndCause, Ending
from claude_cron.store import lease
from claude_cron.store.store import Store

_LOOP_CUT_OFF = "cut off: its process was killed, or the machine went down"


def mark_cut_off(store: Store) -> bool:
    """Record the end of each run and loop whose process has died. True if a loop's has."""
    for _, owner in store.history.unfinished():
        if not lease.is_alive(store.base, owner):
            store.history.mark_cut_off(owner)
    killed = [loop for loop in store.loops.running() if not lease.is_alive(store.base, loop.owner)]
    for loop in killed:
        _end_killed_loop(store, loop)
    return any(loop.interval is not None for loop in killed)


def _end_killed_loop(store: Store, loop: LoopRecord) -> None:
    from claude_cron.notify.planning import announce  # slow to import

    with store.transaction():
        if store.loops.mark_over(loop.owner) and loop.interval is not None:
            store.queue.drop_all(loop.key, Cause.CANCELLED, LOOP_HAS_ENDED)
            identity = loop.name, loop.key, loop.workdir, loop.owner
            announce(store, Ending(*identity, time.time(), EndCause.CUT_OFF, _LOOP_CUT_OFF))
