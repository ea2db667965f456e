CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    -- SHA-256 of the secret, which is never stored.
    digest TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    scopes TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    revoked_at INTEGER
) STRICT;

-- The event that records a change is also the receipt for the request that asked for it.
CREATE INDEX events_by_request ON events (json_extract(data, '$.request')) WHERE by IS NOT NULL;

CREATE TABLE triggers (
    id TEXT PRIMARY KEY,
    -- No cron slot up to this time will fire.
    settled_at INTEGER,
    last_at INTEGER,
    last_run TEXT
) STRICT;

-- The keys of emitted events, to drop duplicates by.
CREATE TABLE emitted (
    source TEXT NOT NULL,
    key TEXT NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (source, key)
) STRICT, WITHOUT ROWID;

-- Runs that triggers still owe. A row goes once its run has started.
CREATE TABLE deliveries (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    trigger TEXT NOT NULL,
    tries INTEGER NOT NULL,
    -- Null once it is stuck; `run` then stands for it in Attention.
    next_at INTEGER,
    run TEXT UNIQUE,
    state TEXT NOT NULL
) STRICT;
CREATE INDEX deliveries_due ON deliveries (next_at) WHERE next_at IS NOT NULL;
