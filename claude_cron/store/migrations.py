"""The history's tables. Step n takes a database from version n to n + 1.

A released step never changes. Its statements are split at each semicolon, so none may hold one.
"""

_FIRST_TABLES = """
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY AUTOINCREMENT, job TEXT NOT NULL, number INTEGER, workdir TEXT,
        started_at REAL NOT NULL, duration_s REAL, outcome TEXT NOT NULL, reason TEXT,
        resets_at REAL, usage TEXT, cost_usd REAL, claude_version TEXT, session_id TEXT,
        transcript TEXT, owner TEXT, trigger TEXT, due_at REAL, attempt INTEGER, repeats INTEGER,
        event TEXT, last_straw TEXT, summary TEXT, tools TEXT, screen TEXT, answer TEXT
    );
    CREATE INDEX runs_by_job ON runs (job, id);
    CREATE INDEX runs_by_time ON runs (started_at);
    CREATE INDEX runs_unfinished ON runs (owner) WHERE outcome = 'running';
    CREATE INDEX runs_queued ON runs (job) WHERE outcome = 'queued';
    CREATE TABLE jobs (
        name TEXT PRIMARY KEY, timing TEXT, anchor REAL, seen REAL, digest INTEGER, since REAL,
        runs INTEGER, failures INTEGER, cost REAL, halted TEXT
    );
    CREATE TABLE memos (job TEXT, key TEXT, value TEXT, PRIMARY KEY (job, key));
    CREATE TABLE untold (run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE, targets TEXT);
    CREATE TABLE deliveries (
        id INTEGER PRIMARY KEY, run INTEGER REFERENCES runs ON DELETE CASCADE, job TEXT,
        event TEXT, target TEXT, attempts INTEGER DEFAULT 0, next_at REAL, error TEXT
    );
    CREATE INDEX deliveries_by_run ON deliveries (run);
    CREATE INDEX deliveries_pending ON deliveries (id) WHERE next_at IS NOT NULL;
    CREATE INDEX deliveries_failing ON deliveries (job, target) WHERE error IS NOT NULL;
    CREATE TABLE lines (
        id INTEGER PRIMARY KEY, run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        at REAL NOT NULL, text TEXT NOT NULL
    );
    CREATE INDEX lines_by_run ON lines (run, id)
"""

# Version 1 had only the sentence in `reason`, so the causes of its runs are read from that, once.
_CAUSES = """
    ALTER TABLE runs ADD COLUMN cause TEXT;
    ALTER TABLE runs ADD COLUMN warnings TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE runs ADD COLUMN model TEXT;
    ALTER TABLE runs ADD COLUMN worked_in TEXT NOT NULL DEFAULT '';
    ALTER TABLE runs ADD COLUMN exit_code INTEGER;
    ALTER TABLE runs ADD COLUMN from_flags INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE runs RENAME COLUMN last_straw TO halt_message;
    UPDATE runs SET from_flags = 1 WHERE trigger = 'loop';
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
        END
"""

MIGRATIONS = _FIRST_TABLES, _CAUSES
