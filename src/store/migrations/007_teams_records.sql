-- Set on the events that are audit lines, so that a line can outlive its run.
ALTER TABLE events ADD COLUMN run_id TEXT;
ALTER TABLE events ADD COLUMN workflow TEXT;

-- One link for each audit line from this format on. A link stays when its line is pruned.
CREATE TABLE audit_chain (
    -- The line's `seq` in `events`.
    seq INTEGER PRIMARY KEY,
    digest BLOB NOT NULL,
    hash BLOB NOT NULL,
    -- The `seq` of the line that records its pruning.
    pruned_by INTEGER
) STRICT;

ALTER TABLE tokens ADD COLUMN expires_at INTEGER;
ALTER TABLE tokens ADD COLUMN last_used_at INTEGER;

-- Roles that a run takes once its driver stops.
CREATE TABLE reassignments (run INTEGER PRIMARY KEY, state TEXT NOT NULL) STRICT;

-- Notifications that have not been delivered.
CREATE TABLE outbox (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id TEXT NOT NULL,
    -- Null until the server has made a copy for each destination that wants it.
    destination TEXT,
    tries INTEGER NOT NULL DEFAULT 0,
    next_at INTEGER NOT NULL DEFAULT 0,
    state TEXT NOT NULL
) STRICT;
CREATE INDEX outbox_in_order ON outbox (destination, seq);
CREATE INDEX outbox_by_run ON outbox (run_id);

-- The destinations whose latest delivery failed.
CREATE TABLE failing_destinations (destination TEXT PRIMARY KEY, state TEXT NOT NULL) STRICT;

-- When each waiting gate next needs a reminder or a warning, for each target that wants those.
CREATE TABLE reminders (
    gate INTEGER NOT NULL,
    target TEXT NOT NULL,
    -- The gate's due time when this was worked out.
    due_at INTEGER NOT NULL,
    next_at INTEGER NOT NULL,
    state TEXT NOT NULL,
    PRIMARY KEY (gate, target)
) STRICT, WITHOUT ROWID;

-- A histogram of how long decisions took. Pruning leaves it alone.
CREATE TABLE decision_times (within_seconds INTEGER PRIMARY KEY, count INTEGER NOT NULL, millis INTEGER NOT NULL) STRICT;
