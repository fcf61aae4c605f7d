"""What can stop a run before it starts: holidays, credits, and the job's own commands."""

import time
from collections.abc import Mapping
from typing import NamedTuple

from claude_cron.claude.host import Log
from claude_cron.claude.payer import may_be_the_plan
from claude_cron.claude.settings_files import SettingsFiles
from claude_cron.engine.limits import LimitReader
from claude_cron.model.errors import ProbeError
from claude_cron.model.holidays import holiday_at
from claude_cron.model.job import Job
from claude_cron.model.outcome import Cause, Verdict
from claude_cron.model.redaction import Redactor
from claude_cron.model.text import MAX_FILE_BYTES, ending, one_line
from claude_cron.store.probes import ProbeOutput
from claude_cron.store.store import Store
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


def is_goal_met(job: Job, shell: Shell, log: Log) -> bool:
    check = shell.run(job.stop_when or "", job.stall_timeout)
    if check.is_broken:
        log.note(f"{job.spell('stop_when')} cannot run ({check}): {one_line(check.output)}")
    return check.status == 0


class ProbeChange(NamedTuple):
    """A `when_changed` command's output now, beside its output at the last successful run."""

    previous: ProbeOutput
    current: ProbeOutput

    @property
    def is_empty(self) -> bool:
        return self.previous.digest == self.current.digest

    @property
    def variables(self) -> dict[str, str]:
        return {"previous": self.previous.text, "current": self.current.text}


def probe(job: Job, command: str, shell: Shell, redact: Redactor) -> ProbeOutput:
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
        raise ProbeError(f"{problem}: {said}" if said else problem)
    text = redact(start.decode(errors="replace").replace("\0", "").rstrip("\n"))
    return ProbeOutput(digest.hexdigest(), f"{text[:SHOWN]}…" if len(text) > SHOWN else text)


def credits_refusal(job: Job, env: Mapping[str, str], store: Store) -> Verdict | None:
    """A run by hand may try its luck against a limit, but here its first reply would be bought."""
    holds = LimitReader(store, now := time.time()).holds_on(job)
    if not (hold := next((each for each in holds if each.credits), None)):
        return None
    from claude_cron.claude.spending import waits_for_plan  # a script has no need of it

    if not may_be_the_plan(env, SettingsFiles.of(job, env)):
        return None
    return waits_for_plan(job, hold.resets_at or hold.until, now)
