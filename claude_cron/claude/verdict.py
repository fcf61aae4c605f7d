"""The outcome of a turn, and a reason that names the cause and the remedy."""

import re
import unicodedata

from claude_cron.claude.account import Denial, Notes, detail
from claude_cron.claude.limits import is_usage_limit, reset_time
from claude_cron.claude.program import slash_command
from claude_cron.claude.turn import START_UP, End, Limits, Turn
from claude_cron.claude.wording import UNKNOWN_DIALOG
from claude_cron.core.outcome import Cause, Outcome, Verdict, out_of_time
from claude_cron.core.text import ending, one_line
from claude_cron.core.times import format_duration, format_moment
from claude_cron.terminal.command import describe_exit

_AUTH_ERRORS = "authentication_failed", "oauth_org_not_allowed", "cloud_credential_error"
_OUTAGES = "server_error", "overloaded", "rate_limit"
# For when there is only the screen, where errors follow a ⎿ and answers a ●.
_ERRORS_ON_SCREEN = {
    r"Not logged in|Invalid API key|.*Please run /login": "authentication_failed",
    r"You've hit your|.*limit reached": "rate_limit",
    r"Credit balance": "billing_error",
    r"API Error": "unknown",
}


def judge(
    end: End, turn: Turn, notes: Notes, limits: Limits, prompt: str | None, now: float
) -> Verdict:
    """`prompt` is None for a turn that we did not start."""
    screen = turn.view.above.strip("\n")
    if end not in (End.FINISHED, End.SHELLS_LEFT):
        verdict = _cut_short(end, turn, limits)
        return verdict._replace(screen=screen)
    if turn.stop:
        notes.answer, notes.error = turn.stop.answer or notes.answer, turn.stop.error or notes.error
    elif turn.is_blind:
        _read_from_screen(turn, notes)
    if notes.unknown_command:
        return no_such_command(slash_command(prompt or "") or notes.unknown_command)
    if notes.interrupted:
        return Verdict(Cause.USER, "interrupted at the keyboard")
    if prompt is None and not (turn.prompts or turn.stop or notes.rows):
        return Verdict(Cause.FINISHED, "finished")  # a late status, or a command without a trace
    if notes.answer is None and not turn.stop:
        reason = "Claude Code ended the turn without an answer; see its screen for why"
        return Verdict(Cause.UNFINISHED, reason, screen=screen)
    received = turn.prompts or ([] if slash_command(prompt or "") else notes.prompts)
    if prompt and received and _essence(prompt) not in map(_essence, received):
        reason = f"the prompt arrived altered, as {one_line(received[0], 60)!r}; check its text"
        return Verdict(Cause.PROMPT_ALTERED, reason, notes.answer or "")
    verdict = conclude(notes, now)
    if end is End.SHELLS_LEFT and verdict.outcome is Outcome.OK:
        return verdict._replace(reason="finished; its background shells ran on and were ended")
    return verdict


def conclude(notes: Notes, now: float) -> Verdict:
    """The verdict on a turn that came to its end."""
    if notes.error:
        return _api_error(notes, now)
    if notes.denials:
        reasons = dict.fromkeys(_refusal(denial, notes) for denial in notes.denials)
        return Verdict(Cause.NOT_ALLOWED, "; ".join(list(reasons)[:5]), notes.answer or "")
    return Verdict(Cause.FINISHED, "finished", notes.answer or "")


def no_such_command(name: str) -> Verdict:
    remedy = "check its spelling, and that it exists in that folder"
    return Verdict(Cause.COMMAND, f"Claude Code has no command {name}; {remedy}")


def stalled(limit: float) -> Verdict:
    reason = f"nothing progressed for {format_duration(limit)}"
    return Verdict(Cause.STALLED, f"{reason}; if that is normal, raise --stall-timeout")


def crashed(status: int, last_words: str) -> Verdict:
    said = f": {one_line(ending(last_words, 300), 301)}" if last_words.strip() else ""
    reason = f"Claude Code ended early, with {describe_exit(status)}{said}"
    return Verdict(Cause.CRASH, f"{reason}; check that `claude` works in that folder")


def _cut_short(end: End, turn: Turn, limits: Limits) -> Verdict:
    if end is End.EXITED and (turn.begun or not turn.dialog):  # or else a person has said no
        return crashed(turn.exit_status or 0, "" if turn.begun else turn.view.above)
    if end is End.TIMEOUT:
        return out_of_time(limits.timeout)
    if end is End.STALLED:
        return stalled(limits.stall)
    if end is End.UNHEARD:
        waited = format_duration(min(START_UP, limits.stall))
        reason = f"Claude Code froze before taking the prompt ({waited})"
        return Verdict(Cause.NO_START, f"{reason}; check that `claude` starts in that folder")
    dialog = turn.dialog or UNKNOWN_DIALOG
    cause = Cause.DIALOG if turn.begun else Cause.STARTUP_DIALOG
    return Verdict(cause, f"{dialog.what}; {dialog.remedy}")


def _api_error(notes: Notes, now: float) -> Verdict:
    error, message = notes.error, one_line(notes.answer or notes.error, 300)
    if error in _AUTH_ERRORS or notes.error_status == 401:
        return Verdict(
            Cause.SIGNED_OUT, f"{message}; run `claude auth login`, or check the API key"
        )
    if error == "billing_error":
        return Verdict(Cause.NO_CREDIT, f"{message}; add credit to the account")
    if error == "rate_limit" and (notes.resets_at or is_usage_limit(message)):
        resets_at = notes.resets_at or reset_time(message, now)
        remedy = f"wait until {format_moment(resets_at, now)}" if resets_at else "try again later"
        return Verdict(Cause.USAGE_LIMIT, f"{message}; {remedy}", resets_at=resets_at)
    unreachable = re.match(
        r"API Error: (5\d\d|Unable to connect|Connection)|Request timed", message
    )
    if error in _OUTAGES or unreachable:
        return Verdict(Cause.OUTAGE, f"{message.rstrip('.')}; try again later")
    return Verdict(Cause.API_ERROR, message)


def _refusal(denial: Denial, notes: Notes) -> str:
    tool, what = denial.tool, detail(denial.given)
    call = f"{tool} ({one_line(what, 60)})" if what else tool
    if tool in ("AskUserQuestion", "Elicitation"):
        return f"{call} was refused, as nobody was there to answer; put the answer in the prompt"
    if tool == "ExitPlanMode":
        return f"{tool} was refused, as nobody was there to approve; use another --permission-mode"
    if denial.by_rule:
        return f"{call} was refused by a deny rule of yours; remove that rule to allow it"
    rules = ",".join(notes.suggested_rules.get(what) or [_rule_for(tool, what)])
    quoted = rules.replace("'", "'\\''")
    return f"{call} was refused; --allowed-tools '{quoted}' would allow it"


def _rule_for(tool: str, what: str) -> str:
    if tool == "Bash" and re.fullmatch(r"[\w./-]+ [^|;&<>$`]*", what):
        return f"Bash({what.split()[0]} *)"
    if tool == "WebFetch" and (host := re.match(r"https?://([\w.-]+)", what)):
        return f"WebFetch(domain:{host[1]})"
    return tool


def _read_from_screen(turn: Turn, notes: Notes) -> None:
    reply = turn.view.last_reply
    notes.answer = reply[1:].strip() if reply else None
    for pattern, error in _ERRORS_ON_SCREEN.items():
        if reply.startswith("⎿") and re.match(pattern, notes.answer or ""):
            notes.error = notes.error or error


def _essence(text: str) -> str:
    """Claude Code trims a prompt, and drops characters that it deems invisible."""
    composed = unicodedata.normalize("NFC", "".join(text.split()))
    unseen = (c for c in set(composed) if unicodedata.category(c) in ("Cc", "Cf", "Cn", "Mn"))
    return composed.translate(dict.fromkeys(map(ord, unseen)))
