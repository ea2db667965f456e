-- `state` columns hold JSON records. The columns beside them are copies, there to be indexed.

CREATE TABLE definitions (digest TEXT PRIMARY KEY, workflow TEXT NOT NULL) STRICT;

CREATE TABLE runs (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    status TEXT NOT NULL,
    needs_driver INTEGER NOT NULL,
    attention TEXT,
    parent TEXT,
    key TEXT,
    updated_at INTEGER NOT NULL,
    words TEXT NOT NULL,
    state TEXT NOT NULL
) STRICT;
CREATE INDEX runs_by_status ON runs (status);
CREATE INDEX runs_needing_a_driver ON runs (seq) WHERE needs_driver;
CREATE INDEX runs_needing_attention ON runs (seq) WHERE attention IS NOT NULL;
CREATE INDEX runs_by_parent ON runs (parent) WHERE parent IS NOT NULL;
CREATE UNIQUE INDEX runs_by_key ON runs (key) WHERE key IS NOT NULL;

-- Trigrams, so that any part of a word can be searched for.
CREATE VIRTUAL TABLE run_words USING fts5 (
    words, content = 'runs', content_rowid = 'seq', columnsize = 0, detail = none,
    tokenize = 'trigram case_sensitive 1'
);
CREATE VIRTUAL TABLE run_trigrams USING fts5vocab (run_words, instance);

-- Kept apart from `runs`, since each may be megabytes: params, output, and each step's latest result.
CREATE TABLE run_values (
    run INTEGER NOT NULL,
    part TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    UNIQUE (run, part, name)
) STRICT;

CREATE TABLE gates (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    run INTEGER NOT NULL,
    pending INTEGER NOT NULL,
    -- The largest integer when there is no due time, so that those sort last.
    due_at INTEGER NOT NULL,
    -- The only names that might still sign, each between newlines. Null when anyone might.
    signers TEXT,
    state TEXT NOT NULL,
    content TEXT NOT NULL
) STRICT;
CREATE INDEX gates_by_run ON gates (run);
CREATE INDEX inbox ON gates (due_at, seq, signers) WHERE pending;

CREATE TABLE events (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    -- 0 for an event about the whole store.
    run INTEGER NOT NULL,
    entry INTEGER NOT NULL,
    at INTEGER NOT NULL,
    kind TEXT NOT NULL,
    step TEXT,
    by TEXT,
    text TEXT NOT NULL,
    data TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_run ON events (run, entry);

-- Text that arrives bit by bit. `log` is the trace entry whose log this is, or -1 for the transcript.
CREATE TABLE chunks (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    run INTEGER NOT NULL,
    log INTEGER NOT NULL,
    block INTEGER NOT NULL,
    kind TEXT NOT NULL,
    bytes BLOB NOT NULL
) STRICT;
CREATE INDEX chunks_by_run ON chunks (run, log);

-- Which runs use which files under artifacts/.
CREATE TABLE copies (run INTEGER NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (run, digest)) STRICT, WITHOUT ROWID;
CREATE INDEX copies_by_digest ON copies (digest);
