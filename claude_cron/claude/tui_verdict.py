"""The verdict on a turn in the TUI, which may also end at a dialog, a freeze or a crash."""

import re

from claude_cron.claude import hook_rows, verdict
from claude_cron.claude.screen_parser import UNKNOWN_DIALOG
from claude_cron.claude.settings_files import SettingsFiles
from claude_cron.claude.turn import START_TIMEOUT, End, Turn
from claude_cron.claude.turn_facts import ApiError, TurnFacts
from claude_cron.model.job import Job
from claude_cron.model.outcome import Cause, Verdict, out_of_time
from claude_cron.model.times import format_duration

# For when there is only the screen, where errors follow a ⎿ and answers a ●.
_ERRORS_ON_SCREEN = {
    r"Not logged in|Invalid API key|.*Please run /login": "authentication_failed",
    r"You've hit your|.*limit reached": "rate_limit",
    r"Credit balance": "billing_error",
    r"API Error": "unknown",
}


def judge(
    end: End,
    turn: Turn,
    facts: TurnFacts,
    prompt: str | None,
    job: Job,
    files: SettingsFiles,
    now: float,
) -> Verdict:
    """Judge a turn by how it ended. `prompt` is None for one that we did not start."""
    screen = turn.view.above.strip("\n")
    if end not in (End.FINISHED, End.SHELLS_LEFT):
        return _cut_short(end, turn, job)._replace(screen=screen)
    if prompt is None and not (turn.prompts or turn.stop or facts.rows or turn.is_blind):
        return Verdict(Cause.FINISHED, "finished")  # a late status, or a command without a trace
    _add_hooks_and_screen(turn, facts)
    if end is End.SHELLS_LEFT:
        facts.warnings.append("its background shells ran on, and were ended")
    judged = verdict.conclude(facts, prompt, job, files, now)
    return judged._replace(screen=screen) if judged.cause is Cause.UNFINISHED else judged


def _add_hooks_and_screen(turn: Turn, facts: TurnFacts) -> None:
    """Add what hooks and the screen have told, since the transcript may lag or be missing."""
    facts.submitted, facts.person_typed = turn.prompts, turn.person_typed
    stop = turn.stop
    if stop and stop.error:
        facts.error = facts.error or ApiError(stop.error, stop.answer)
    elif stop:
        facts.answer, facts.model_ended = stop.answer or facts.answer, True
    elif turn.is_blind and (reply := turn.view.last_reply):
        facts.answer, facts.model_ended = reply[1:].strip(), True
        facts.warnings.append("Claude Code gave no signal but its screen, so this is less certain")
        for pattern, kind in _ERRORS_ON_SCREEN.items():
            if reply.startswith("⎿") and re.match(pattern, facts.answer):
                facts.error = facts.error or ApiError(kind, facts.answer)
    elif not (facts.worked or facts.hook_ending):  # older releases show this only on the screen
        hook_rows.add_notice(turn.view.last_reply[1:].strip(), facts)


def _cut_short(end: End, turn: Turn, job: Job) -> Verdict:
    if end is End.EXITED and (turn.begun or not turn.dialog):  # or else a person has said no
        return verdict.crashed(turn.exit_status or 0, "" if turn.begun else turn.view.above)
    if end is End.TIMEOUT:
        return out_of_time(job)
    if end is End.STALLED:
        return verdict.stalled(job)
    if end is End.UNHEARD:
        waited = format_duration(min(START_TIMEOUT, job.stall_timeout))
        reason = f"Claude Code froze before taking the prompt ({waited})"
        return Verdict(Cause.NO_START, f"{reason}; check that `claude` starts in that folder")
    dialog = turn.dialog or UNKNOWN_DIALOG
    options = {key: job.spell(key) for key in ("allowed_tools", "permission_mode")}
    cause = Cause.DIALOG if turn.begun else Cause.STARTUP_DIALOG
    return Verdict(cause, f"{dialog.what}; {dialog.remedy.format_map(options)}")
