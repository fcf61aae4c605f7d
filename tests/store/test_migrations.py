import sqlite3
from contextlib import closing

import pytest

from claude_cron.model.events import exit_code
from claude_cron.store.migrations import MIGRATIONS
from claude_cron.store.store import Store

# The outcomes and reasons that 0.1.0 wrote, each with the cause that it stands for.
VERSION_1 = """
ok | finished | finished
ok | finished | finished; its /loop ends with this run
ok | verified | finished, and --verify passed
ok | loop_alive | the loop is alive
failed | script | the script ended with exit status 3: --verify failed (no); try again later
failed | script | the script ended with signal 9
failed | verify | `verify` failed (exit status 1): API Error
failed | verify | --verify failed (timed out)
failed | probe | --when-changed failed (exit status 7)
failed | probe | `when_changed` failed (exit status 7): no route
failed | cut_off | cut off: claude-cron was killed, the machine went down
failed | crash | Claude Code ended early, with signal 9; check that `claude` works in that folder
failed | unfinished | Claude Code ended the turn without an answer; see its screen for why
failed | command | Claude Code has no command /x; check its spelling
failed | prompt_altered | the prompt arrived altered, as 'x'; check its text
failed | setup | there is no folder /srv; create it, or change the workdir
failed | outage | API Error: 500 down; try again later
failed | api_error | API Error: 400 bad
failed | unknown | Prompt is too long
denied | not_allowed | Write (a) was refused; --allowed-tools 'Write' would allow it
denied | deny_rule | Bash (ls) was refused by a deny rule of yours; remove that rule to allow it
denied | question | AskUserQuestion was refused, as nobody was there to answer; put the answer in
denied | plan_mode | ExitPlanMode was refused, as nobody was there to approve; use another
blocked | startup_dialog | Claude Code asks whether to trust the folder; run `claude`
auth | signed_out | Not logged in; run `claude auth login`, or check the API key
limited | usage_limit | You've hit your session limit; wait until 15:45
limited | no_credit | Credit balance is too low; add credit to the account
timeout | timeout | not finished after 1m; raise --timeout or ask for less
timeout | stalled | nothing progressed for 30m; if that is normal, raise --stall-timeout
timeout | no_start | Claude Code froze before taking the prompt (1m)
stopped | user | stopped by Ctrl+C
stopped | user | interrupted at the keyboard
stopped | signal | stopped by SIGHUP
skipped | unchanged | `when_changed`: nothing has changed
skipped | gate | enabled_if `false`: exit status 1
skipped | broken_gate | enabled_if `nope`: exit status 127, so it cannot tell; mend the command
skipped | holiday | skip_holidays: it is New Year's Day
skipped | window | outside the window 22:00-06:00
skipped | held | held: `max_cost_per_day` is spent
skipped | overlap | the run before was still going
skipped | overlap | the next time came first
skipped | paused | paused: all jobs are paused
skipped | paused | the job was paused, removed or broken
skipped | cancelled | the job was removed
skipped | cancelled | stopped by SIGTERM
skipped | cycle | its files changed with each of its last 6 runs, so it may be starting itself
missed | downtime | the daemon was not running, the machine was asleep, or the disk was full
missed | waited_too_long | it waited for over 12h: it could not start
missed | waited_too_long | the window 22:00-06:00 closed before it could start
missed | broken_file | its file is broken: line 2
missed | worker_crash | its worker ended with signal 9; see the daemon's output
"""


def migrated(base, outcome, reason):
    with closing(sqlite3.connect(base / "history.db")) as db:
        MIGRATIONS[0](db, base)
        db.execute("PRAGMA user_version = 1")
        db.execute(
            """INSERT INTO runs
               (job, started_at, outcome, reason, usage, event, tools, answer, trigger)
               VALUES ('j', 1, ?, ?, '[1, 2, 3, 4]', '{}', '[]', 'the answer', 'loop')""",
            (outcome, reason),
        )
        db.commit()
    return Store(base).history.get(1)


@pytest.mark.parametrize("line", VERSION_1.strip().splitlines())
def test_run_of_version_1_gets_its_cause_and_keeps_the_rest(tmp_path, line):
    outcome, cause, reason = line.split(" | ")
    run = migrated(tmp_path, outcome, reason)
    assert (run.outcome, run.cause, run.reason) == (outcome, cause, reason)
    assert run.cause.outcome is run.outcome
    assert (run.answer, run.tokens, run.warnings, run.model) == ("the answer", 10, [], None)


def test_script_of_version_1_keeps_its_exit_code(tmp_path):
    run = migrated(tmp_path, "failed", "the script ended with exit status 42: 7 files left")
    assert exit_code(run) == 42


def test_queued_run_of_version_1_has_no_cause_yet(tmp_path):
    assert migrated(tmp_path, "queued", "").cause is None
