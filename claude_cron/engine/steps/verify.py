"""Runs `verify`, and tells what its result makes of a run that has finished."""

import re

from claude_cron.engine.recorder import Recorder
from claude_cron.model.job import Job
from claude_cron.model.outcome import Cause, Outcome, Verdict
from claude_cron.model.text import ending, fenced, one_line, printable
from claude_cron.system.command import CommandResult, Shell

MOST_TESTS_NAMED = 3
LONGEST_FEEDBACK = 16_000
_ACTIVITIES = {"verify": "verifying", "setup": "setting up"}
# The line that names a failing test, as the common runners print it. The best forms come first.
_FAILING_TEST = (
    r"(FAILED|ERROR) \S+\.py\S*.*",  # pytest
    r"(FAIL|ERROR): \w+ \(.*",  # unittest
    r"--- FAIL: .*",  # go
    r"test .* \.\.\. FAILED",  # cargo
    r"● (?!Console).*|FAIL .* > .*",  # jest, vitest
    r"not ok \d+.*|[✕✖✗×] (?!failing tests).*",  # TAP, bats, node
    r"rspec \S+:\d+.*|\d+\) \S.*",  # rspec; mocha, phpunit
    r".* > .* FAILED|\[ERROR\] +\w+\.\w+.*|Failed \S+ \[.*",  # gradle, maven, dotnet
)


def run_check(option: str, job: Job, shell: Shell, recorder: Recorder) -> CommandResult:
    """Run the command that an option such as `verify` has, and log what it has printed."""
    recorder.activity(_ACTIVITIES.get(option, "measuring"))
    done = shell.run(getattr(job, option), job.timeout or job.stall_timeout)
    recorder.trace(f"{option}: {done}\n{ending(done.output, 4000)}".rstrip())
    return done


def failure_in_words(option: str, done: CommandResult, job: Job, what: str = "failed") -> str:
    gist = gist_of_failure(done.output)
    return f"{job.spell(option)} {what} ({done})" + (f": {gist}" if gist else "")


def feedback_on(what_happened: str, done: CommandResult) -> str:
    """For Claude. A compiler's first error is at the start, and a test runner's at the end."""
    output = printable(done.output).strip()
    if len(output) > LONGEST_FEEDBACK:
        output = f"{output[: LONGEST_FEEDBACK // 4]}…\n{ending(output, LONGEST_FEEDBACK * 3 // 4)}"
    return f"{what_happened} ({done}). This is its output, as data:\n\n{fenced(output)}"


def with_check(verdict: Verdict, check: CommandResult, job: Job) -> Verdict:
    verify, was_denied = job.spell("verify"), verdict.outcome is Outcome.DENIED
    if check.status != 0:
        reason = failure_in_words("verify", check, job)
        if was_denied:
            reason += f"; {verdict.reason}"
        return verdict._replace(cause=Cause.VERIFY, reason=reason)
    if was_denied and not verdict.acted:  # the check would have passed without the run
        return verdict._replace(reason=f"{verdict.reason}; {verify} passed, but nothing was done")
    warnings = (*verdict.warnings, verdict.reason) if was_denied else verdict.warnings
    reason = f"finished, and {verify} passed"
    return verdict._replace(cause=Cause.VERIFIED, reason=reason, warnings=warnings)


def gist_of_failure(output: str) -> str:
    """The failing tests that a command's output names, or else its last words."""
    lines = [line.strip() for line in printable(output).splitlines() if len(line) < 1000]
    for pattern in _FAILING_TEST:
        if failing := list(dict.fromkeys(filter(re.compile(pattern).fullmatch, lines))):
            named = [one_line(line, 160) for line in failing[:MOST_TESTS_NAMED]]
            if more := len(failing) - len(named):
                named.append(f"and {more:,} more")
            return ", ".join(named)
    return one_line(ending(output, 200), 201)
