"""Who refused a tool call, and what would let it through."""

import re
import shlex

from claude_cron.claude import permission_rules
from claude_cron.claude.hook_channel import NOBODY_IS_THERE
from claude_cron.claude.hook_rows import quoting
from claude_cron.claude.settings_files import SettingsFiles
from claude_cron.claude.tools import EDITORS, READERS, detail
from claude_cron.claude.turn_facts import Denial
from claude_cron.model.job import Job
from claude_cron.model.outcome import Cause, Verdict
from claude_cron.model.text import one_line

MOST_NAMED = 5
_ASK_ADMIN = "only your administrator can change that"


def explain(denials: list[Denial], job: Job, files: SettingsFiles) -> Verdict:
    """The verdict on a turn with refusals. The first gives the cause, unless one was an outage."""
    found = []
    for denial in denials:
        cause, rest = _refuser(denial) or _inferred(denial, job, files)
        what = one_line(detail(denial.given), 60)
        call = f"{denial.tool} ({what})" if what else denial.tool
        found.append(Verdict(cause, f"{call} was refused{rest}"))
    cause = next((each.cause for each in found if each.transient), found[0].cause)
    reasons = list(dict.fromkeys(each.reason for each in found))
    return Verdict(cause, "; ".join(reasons[:MOST_NAMED]))


def _refuser(denial: Denial) -> tuple[Cause, str] | None:
    """What refused the call outright, with the end of the sentence that says so."""
    if denial.kind == "automode-blocked":
        said = re.search(r"Reason: (.*?)\. If you", denial.words)
        who = quoting(" by auto mode's classifier", one_line(said[1]) if said else "")
        return Cause.CLASSIFIER, f"{who}; if you want it done, say so plainly in the prompt"
    if denial.kind.startswith("automode-"):
        return Cause.OUTAGE, ", as auto mode's classifier gave no answer; try again later"
    if denial.kind == "user-rejected":  # this is how `claude -p` marks a question
        return None
    if denial.code == "rule:policySettings":
        return Cause.MANAGED_SETTINGS, f" by a rule in the managed settings; {_ASK_ADMIN}"
    if denial.tool == "Agent" and (rule := re.search(r"'(Agent\(.*\))' from cliArg", denial.words)):
        remedy = f"if that is for its wider permission mode, allow {rule[1]} by name"
        return Cause.DENY_RULE, f" by a deny rule; {remedy}"
    if f"{denial.tool} is disabled" in denial.words:
        return Cause.DENY_RULE, ", as a deny rule or the driver takes that tool out of the session"
    if denial.code == "rule:cliArg" and denial.tool in (*EDITORS, *READERS):
        return Cause.DENY_RULE, " by a deny rule, such as ours for claude-cron's own files"
    if denial.code.startswith("rule:") or denial.words.startswith("<tool_use_error>"):
        return Cause.DENY_RULE, " by a deny rule; no allow rule overrides that"
    # Older releases give no code. There, only a hook refuses in words that are not Claude Code's.
    is_unexplained = denial.kind and not denial.code and not denial.words.startswith("Permission ")
    is_hook = denial.code.startswith("hook:") or is_unexplained
    words = re.sub(r"(?s)\A\S+ hook(: | error: (\[.*?\]: )?)", "", denial.words)
    if is_hook and not words.startswith(NOBODY_IS_THERE):
        event = denial.code.removeprefix("hook:") or "PreToolUse"
        return Cause.HOOK_REFUSAL, quoting(f" by a {event} hook", one_line(words))
    return None


def _inferred(denial: Denial, job: Job, files: SettingsFiles) -> tuple[Cause, str]:
    """Why the call was not allowed, where Claude Code does not say. The settings may tell."""
    tool, given = denial.tool, denial.given
    if tool in ("AskUserQuestion", "Elicitation"):
        return Cause.QUESTION, ", as nobody was there to answer; put the answer in the prompt"
    if tool == "ExitPlanMode" or (denial.in_plan_mode and tool in (*EDITORS, "Bash")):
        if job.permission_mode == "plan" or files.default_mode == "plan":
            remedy = f"use another {job.spell('permission_mode')}"
        else:
            remedy = "say in the prompt that Claude is to act, not to plan"
        return Cause.PLAN_MODE, f" in plan mode, as nobody was there to approve a plan; {remedy}"
    if denial.hook_asked or denial.code == "hook:PreToolUse":
        return Cause.HOOK_REFUSAL, ", as a PreToolUse hook wants a person to approve it"
    for kind, cause in ("deny", Cause.DENY_RULE), ("ask", Cause.ASK_RULE):
        for rule, is_managed in files.rules(kind):
            if not permission_rules.covers(rule, tool, given, files.folder):
                continue
            if is_managed:
                return Cause.MANAGED_SETTINGS, f" by the managed {kind} rule {rule}; {_ASK_ADMIN}"
            return cause, f" by your {kind} rule {rule}, which no allow rule overrides"
    is_sensitive_file = denial.code == "safetyCheck" and tool in EDITORS
    if is_sensitive_file or permission_rules.writes_protected_path(tool, given):
        return Cause.PROTECTED_PATH, ", as Claude Code protects that path from every allow rule"
    if files.managed.get("allowManagedPermissionRulesOnly"):
        return Cause.MANAGED_SETTINGS, f", as only managed allow rules apply; {_ASK_ADMIN}"
    return Cause.NOT_ALLOWED, _advice(denial, job, files.folder)


def _advice(denial: Denial, job: Job, folder: str) -> str:
    needed = permission_rules.narrowest(denial.tool, denial.given, folder)
    missing = [rule for rule in needed if rule not in job.allowed_tools]
    is_allowed = denial.tool in job.allowed_tools
    if not needed and not is_allowed:
        return "; no narrow rule fits it, so put it in a script and allow that"
    if is_allowed or not missing or denial.code == "safetyCheck":
        return "; Claude Code asks about it whatever the allow rules say"
    if job.is_loop:
        return f"; --allowed-tools {shlex.quote(','.join(missing))} would allow it"
    return f"; {' and '.join(missing)} in `allowed_tools` would allow it"
