-- The tables of release 0.1.0.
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
CREATE INDEX lines_by_run ON lines (run, id);
