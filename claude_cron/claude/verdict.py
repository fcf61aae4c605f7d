"""The judgement of a turn that has come to its end, for both drivers.

A turn is `ok` only on evidence: the prompt arrived as it was sent, nothing but the model ended the
turn, and no tool was refused. Whatever is not recognised is therefore a failure.
"""

from claude_cron.claude import api_errors, refusals
from claude_cron.claude.hook_rows import quoting
from claude_cron.claude.prompts import RESETS, essence, slash_command
from claude_cron.claude.settings_files import SettingsFiles
from claude_cron.claude.turn_facts import Goal, TurnFacts
from claude_cron.model.job import Job
from claude_cron.model.outcome import Cause, Outcome, Verdict
from claude_cron.model.text import ending, one_line
from claude_cron.model.times import format_duration
from claude_cron.system.command import describe_exit

DROPPED_WAKEUP = "Claude meant to check back later, but that is dropped with this run"


def conclude(
    facts: TurnFacts, prompt: str | None, job: Job, files: SettingsFiles, now: float
) -> Verdict:
    """Judge a turn by its facts. `prompt` is None for one that we did not start."""
    setback = (
        _prompt_setback(facts, prompt) or _api_setback(facts, now) or _ending_setback(facts, prompt)
    )
    if setback:
        verdict = setback
    elif facts.denials:
        verdict = refusals.explain(facts.denials, job, files)
    else:
        verdict = Verdict(Cause.FINISHED, "finished")
    return verdict._replace(
        answer="" if facts.error or facts.command_error else facts.whole_answer,
        warnings=(*facts.warnings, *_warnings(facts, prompt, verdict)),
        acted=facts.acted,
    )


def no_such_command(name: str) -> Verdict:
    remedy = "check its spelling, and that it exists in that folder"
    return Verdict(Cause.COMMAND, f"Claude Code has no command {name}; {remedy}")


def stalled(job: Job) -> Verdict:
    reason = f"nothing progressed for {format_duration(job.stall_timeout)}"
    remedy = f"if that is normal, raise {job.spell('stall_timeout')}"
    return Verdict(Cause.STALLED, f"{reason}; {remedy}")


def crashed(status: int, last_words: str) -> Verdict:
    said = one_line(ending(last_words, 300), 301)
    reason = quoting(f"Claude Code ended early, with {describe_exit(status)}", said)
    return Verdict(Cause.CRASH, f"{reason}; check that `claude` works in that folder")


def _prompt_setback(facts: TurnFacts, prompt: str | None) -> Verdict | None:
    if facts.unknown_command:
        return no_such_command(slash_command(prompt or "") or facts.unknown_command)
    if facts.command_error:
        return Verdict(Cause.COMMAND, one_line(facts.command_error, 300))
    # The transcript has a slash command only in its expanded form.
    received = facts.submitted or ([] if slash_command(prompt or "") else facts.prompts)
    if prompt and received and essence(prompt) not in map(essence, received):
        reason = f"the prompt arrived altered, as {one_line(received[0], 60)!r}; check its text"
        return Verdict(Cause.PROMPT_ALTERED, reason)
    return None


def _api_setback(facts: TurnFacts, now: float) -> Verdict | None:
    if facts.error:
        return api_errors.explain(facts.error, now)
    for error in facts.subagent_errors.values():
        if (verdict := api_errors.explain(error, now)).outcome is Outcome.LIMITED:
            return verdict._replace(reason=f"a subagent was cut off: {verdict.reason}")
    return None


def _ending_setback(facts: TurnFacts, prompt: str | None) -> Verdict | None:
    """What ended the turn, unless the model did, or a command that needs no model."""
    if facts.hook_ending:
        return Verdict(Cause.HOOK, facts.hook_ending)
    if facts.interrupted and facts.denials and not facts.person_typed:
        reason = f"a PermissionRequest hook refused {facts.denials[-1].tool} and ended the turn"
        return Verdict(Cause.HOOK, reason)
    # Esc before the first token takes the prompt back, and leaves no row.
    said_nothing = not (facts.worked or facts.model_ended or facts.ran_command)
    if facts.interrupted or (facts.person_typed and said_nothing):
        return Verdict(Cause.USER, "interrupted at the keyboard")
    if facts.goal and not facts.goal.met:
        return _unmet_goal(facts.goal)
    if prompt and prompt.startswith("/goal ") and facts.ran_command and not facts.goal:
        return Verdict(Cause.GOAL, f"the goal was not set: {one_line(facts.answer or '')}")
    if facts.stop_blocked is not None:
        reason = "a Stop hook objected until Claude Code overrode it"
        return Verdict(Cause.HOOK, quoting(reason, facts.stop_blocked))
    if not (facts.model_ended or facts.ran_command or (facts.refusing and facts.denials)):
        reason = "Claude Code ended the turn before the model had finished"
        return Verdict(Cause.UNFINISHED, quoting(reason, facts.ending))
    return None


def _unmet_goal(goal: Goal) -> Verdict:
    if goal.judge_error:
        cause = Cause.OUTAGE if api_errors.is_outage(goal.judge_error) else Cause.GOAL
        return Verdict(cause, f"the goal could not be checked: {goal.judge_error}")
    what = "was judged impossible" if goal.impossible else "is not met"
    return Verdict(Cause.GOAL, quoting(f"the goal {what}", goal.reason))


def _warnings(facts: TurnFacts, prompt: str | None, verdict: Verdict) -> list[str]:
    if not verdict.finished or prompt in RESETS:
        return []
    warnings = [
        f"a subagent died of an API error: {one_line(error.message)}"
        for error in facts.subagent_errors.values()
    ]
    if facts.ran_command and not facts.worked:
        warnings.append("Claude Code answered the command by itself, and no model was asked")
    elif not facts.whole_answer.strip() and facts.own_answer is None:
        warnings.append("the model's reply was empty")
    return warnings
