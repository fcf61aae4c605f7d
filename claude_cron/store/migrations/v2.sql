-- Typed columns and tables. v2.py then fills them from version 1's memos.
ALTER TABLE runs ADD COLUMN job_key TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD COLUMN cause TEXT;
ALTER TABLE runs ADD COLUMN warnings TEXT NOT NULL DEFAULT '[]';
ALTER TABLE runs ADD COLUMN model TEXT;
ALTER TABLE runs ADD COLUMN worked_in TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD COLUMN exit_code INTEGER;
ALTER TABLE runs ADD COLUMN changes TEXT;
ALTER TABLE runs ADD COLUMN work TEXT NOT NULL DEFAULT '';
ALTER TABLE runs RENAME COLUMN last_straw TO halt_message;
UPDATE runs SET job_key = CASE trigger WHEN 'loop' THEN 'loop/' || job ELSE job END;
CREATE INDEX runs_by_key ON runs (job_key, id);
CREATE INDEX runs_of_loops ON runs (job, workdir) WHERE job_key != job;
DROP INDEX runs_queued;
CREATE INDEX runs_queued ON runs (job_key) WHERE outcome = 'queued';

ALTER TABLE lines ADD COLUMN kind TEXT NOT NULL DEFAULT '';
UPDATE lines SET kind = substr(text, 1, 6), text = substr(text, 9)
    WHERE substr(text, 1, 8) IN ('prompt: ', 'answer: ', 'stdout: ', 'stderr: ');

ALTER TABLE jobs RENAME COLUMN name TO job_key;
ALTER TABLE jobs RENAME COLUMN halted TO halt_reason;
ALTER TABLE jobs ADD COLUMN halt_cause TEXT;
ALTER TABLE jobs ADD COLUMN until TEXT;
ALTER TABLE jobs ADD COLUMN setbacks INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN idle INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN not_before REAL NOT NULL DEFAULT 0;
UPDATE jobs SET halt_cause = CASE halt_reason
    WHEN '' THEN NULL
    WHEN '`max_runs` is reached' THEN 'max_runs'
    WHEN '`max_cost` is reached' THEN 'max_cost'
    WHEN '`until` is reached' THEN 'until'
    WHEN '`stop_when` succeeded' THEN 'stop_when'
    ELSE 'max_failures' END;

CREATE TABLE loops (
    owner TEXT PRIMARY KEY, job_key TEXT, job TEXT, workdir TEXT, interval TEXT, started_at REAL,
    next_at REAL, waits_for TEXT, is_paused INTEGER, stops_after_run INTEGER, is_over INTEGER,
    spec TEXT
);
CREATE TABLE endings (
    id INTEGER PRIMARY KEY, job TEXT, job_key TEXT, workdir TEXT, owner TEXT, at REAL, cause TEXT,
    reason TEXT
);
CREATE INDEX endings_by_time ON endings (at);

CREATE TABLE work (
    run INTEGER REFERENCES runs ON DELETE CASCADE, part INTEGER, job TEXT, job_key TEXT, at REAL,
    repository TEXT, state TEXT, summary TEXT, reason TEXT, changes TEXT, check_result TEXT,
    metric REAL, cost_usd REAL, flags TEXT, task TEXT, task_number INTEGER, task_result TEXT,
    is_settled INTEGER, "before" TEXT, "after" TEXT, "commit" TEXT, ref TEXT, private_folder TEXT,
    patch TEXT, PRIMARY KEY (run, part)
);
CREATE INDEX work_by_job ON work (job_key, run, part);
CREATE TABLE workplaces (
    job_key TEXT, repository TEXT, job TEXT, workdir TEXT, options TEXT, used_at REAL,
    reviewed_at REAL NOT NULL DEFAULT 0, PRIMARY KEY (job_key, repository)
);

ALTER TABLE untold RENAME TO pending;
ALTER TABLE deliveries ADD COLUMN job_key TEXT;
ALTER TABLE deliveries ADD COLUMN ending INTEGER REFERENCES endings ON DELETE CASCADE;
ALTER TABLE deliveries ADD COLUMN is_reminder INTEGER NOT NULL DEFAULT 0;
CREATE INDEX deliveries_by_ending ON deliveries (ending) WHERE ending IS NOT NULL;
CREATE TABLE job_targets (job_key TEXT PRIMARY KEY, targets TEXT);
CREATE TABLE alerts (
    job_key TEXT, target INTEGER, kind TEXT, trouble TEXT, told_at REAL, times_told INTEGER,
    PRIMARY KEY (job_key, target, kind)
) WITHOUT ROWID;

CREATE TABLE probes (
    job_key TEXT, source INTEGER, digest TEXT, text TEXT, PRIMARY KEY (job_key, source)
);
CREATE TABLE conversations (job_key TEXT PRIMARY KEY, workdir TEXT, saved TEXT);
CREATE TABLE plan_usage (name TEXT, used REAL, resets_at REAL);
CREATE TABLE chain_progress (
    job_key TEXT, parent TEXT, at REAL, after_id INTEGER, PRIMARY KEY (job_key, parent)
) WITHOUT ROWID;
CREATE TABLE trigger_marks (
    job_key TEXT PRIMARY KEY, run INTEGER, event TEXT, gated_at REAL
) WITHOUT ROWID;
CREATE TABLE tasks (job_key TEXT PRIMARY KEY, created_at REAL) WITHOUT ROWID;
CREATE TABLE task_links (
    job_key TEXT, field TEXT, parent TEXT, is_own INTEGER, PRIMARY KEY (job_key, field, parent)
) WITHOUT ROWID;

-- Version 1 had only the sentence in `reason`, so the causes of its runs are read from that.
UPDATE runs SET exit_code = CAST(substr(reason, 35) AS INTEGER)
    WHERE reason GLOB 'the script ended with exit status *';
UPDATE runs SET cause = CASE outcome
    WHEN 'ok' THEN CASE
        WHEN reason GLOB 'finished, and * passed' THEN 'verified'
        WHEN reason = 'the loop is alive' THEN 'loop_alive'
        ELSE 'finished' END
    WHEN 'failed' THEN CASE
        WHEN reason GLOB 'the script ended with *' THEN 'script'
        WHEN ltrim(reason, '-`') GLOB 'verify* failed (*' THEN 'verify'
        WHEN ltrim(reason, '-`') GLOB 'when?changed* failed (*' THEN 'probe'
        WHEN reason GLOB 'cut off: *' THEN 'cut_off'
        WHEN reason GLOB 'Claude Code ended early, *' THEN 'crash'
        WHEN reason GLOB 'Claude Code ended the turn without *' THEN 'unfinished'
        WHEN reason GLOB 'Claude Code has no command *' THEN 'command'
        WHEN reason GLOB 'the prompt arrived altered*' THEN 'prompt_altered'
        WHEN reason GLOB 'there is no folder *' THEN 'setup'
        WHEN reason GLOB '* try again later' THEN 'outage'
        WHEN reason GLOB 'API Error*' THEN 'api_error'
        ELSE 'unknown' END
    WHEN 'denied' THEN CASE
        WHEN reason GLOB '* by a deny rule of yours*' THEN 'deny_rule'
        WHEN reason GLOB '* nobody was there to answer*' THEN 'question'
        WHEN reason GLOB '* nobody was there to approve*' THEN 'plan_mode'
        ELSE 'not_allowed' END
    WHEN 'blocked' THEN CASE
        WHEN tools = '[]' AND session_id IS NULL THEN 'startup_dialog'
        ELSE 'dialog' END
    WHEN 'auth' THEN 'signed_out'
    WHEN 'limited' THEN CASE
        WHEN reason GLOB '* add credit to the account' THEN 'no_credit'
        ELSE 'usage_limit' END
    WHEN 'timeout' THEN CASE
        WHEN reason GLOB 'nothing progressed *' THEN 'stalled'
        WHEN reason GLOB 'Claude Code froze *' THEN 'no_start'
        ELSE 'timeout' END
    WHEN 'stopped' THEN CASE
        WHEN reason GLOB 'stopped by SIG*' THEN 'signal'
        ELSE 'user' END
    WHEN 'skipped' THEN CASE
        WHEN reason GLOB 'enabled_if * mend the command' THEN 'broken_gate'
        WHEN reason GLOB 'enabled_if *' THEN 'gate'
        WHEN reason GLOB '*: nothing has changed' THEN 'unchanged'
        WHEN reason GLOB 'skip_holidays: *' THEN 'holiday'
        WHEN reason GLOB 'outside the window *' THEN 'window'
        WHEN reason GLOB 'held: *' THEN 'held'
        WHEN reason GLOB 'paused: *' OR reason GLOB 'the job was paused*' THEN 'paused'
        WHEN reason GLOB 'stopped by *' OR reason = 'the job was removed' THEN 'cancelled'
        WHEN reason GLOB 'its files changed *' THEN 'cycle'
        ELSE 'overlap' END
    WHEN 'missed' THEN CASE
        WHEN reason GLOB 'the daemon was not running*' THEN 'downtime'
        WHEN reason GLOB 'its file is broken*' THEN 'broken_file'
        WHEN reason GLOB 'its worker ended *' THEN 'worker_crash'
        ELSE 'waited_too_long' END
    END;
