"""Whether a run is needed at all: `enabled_if`, and `when_changed`."""

import json
import time
from zlib import crc32

from claude_cron.engine.recorder import Recorder
from claude_cron.model.errors import ProbeError
from claude_cron.model.holidays import holiday_at
from claude_cron.model.job import Job
from claude_cron.model.outcome import Cause, Verdict
from claude_cron.model.text import MAX_FILE_BYTES, ending, one_line
from claude_cron.system.command import CommandResult, Shell

TIMEOUT = 60
SHOWN = 50_000  # characters of a probe's output that a prompt gets


def closed_gate(job: Job, shell: Shell) -> Verdict | None:
    if holiday := holiday_at(job, time.time()):
        return Verdict(Cause.HOLIDAY, f"skip_holidays: it is {holiday}")
    for gate in job.enabled_if:
        ended = shell.run(gate, TIMEOUT)
        reason = f"enabled_if `{one_line(gate)}`: {ended}"
        if ended.is_broken:
            return Verdict(Cause.BROKEN_GATE, f"{reason}, so it cannot tell; mend the command")
        if ended.status != 0:
            return Verdict(Cause.GATE, reason)
    return None


class Probe:
    """A command's output now, beside its output at the last successful run."""

    def __init__(self, job: Job, command: str, shell: Shell, recorder: Recorder) -> None:
        from hashlib import sha256

        digest, start, errors = sha256(), bytearray(), bytearray()

        def take(data: bytes) -> None:
            digest.update(data)
            start.extend(data[: MAX_FILE_BYTES - len(start)])

        def complain(data: bytes) -> None:
            errors[:] = (errors + data)[-4096:]

        status = shell.stream(["/bin/sh", "-c", command], take, complain, timeout=TIMEOUT)
        if status != 0:
            said = one_line(ending(errors.decode(errors="replace"), 200), 201)
            problem = f"{job.spell('when_changed')} failed ({CommandResult(status, '')})"
            raise ProbeError(problem + (f": {said}" if said else ""))
        text = recorder.redact(start.decode(errors="replace").replace("\0", "").rstrip("\n"))
        self._now = digest.hexdigest(), text[:SHOWN] + "…" * (len(text) > SHOWN)
        # Loops have no file, and two may well share a name.
        self._key = f"probe {crc32(repr((command, job.workdir)).encode()):x}"
        self._job, self._recorder = job.name, recorder
        self._before = json.loads(recorder.recall(job.name, self._key) or '["", ""]')

    @property
    def changed(self) -> bool:
        return bool(self._now[0] != self._before[0])

    @property
    def variables(self) -> dict[str, str]:
        return {"previous": self._before[1], "current": self._now[1]}

    def dealt_with(self) -> None:
        self._recorder.remember(self._job, self._key, json.dumps(self._now))
